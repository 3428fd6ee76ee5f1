// PoCL builds through files in a cache folder of its own. If it cannot make the folder it offers no
// device, and if a write fails, its compiler ends the process.

#ifndef HONE_KERNELS_BACKENDS_OPENCL_POCL_H_
#define HONE_KERNELS_BACKENDS_OPENCL_POCL_H_

#include "absl/status/status.h"
#include "absl/strings/string_view.h"

namespace hone::opencl {

// By a platform's name, or DeviceInfo::driver.
inline bool IsPocl(absl::string_view name) { return name.find("Portable Computing Language") == 0; }

// UNAVAILABLE, with the cure, unless the folder has room for a build.
absl::Status CheckPoclFolder();

}  // namespace hone::opencl

#endif  // HONE_KERNELS_BACKENDS_OPENCL_POCL_H_
