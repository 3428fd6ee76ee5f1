// Finds out what a device can do beyond OpenCL C 1.2, by trying it.

#ifndef HONE_KERNELS_BACKENDS_OPENCL_RUNTIME_PROBES_H_
#define HONE_KERNELS_BACKENDS_OPENCL_RUNTIME_PROBES_H_

#include "absl/strings/string_view.h"
#include "kernels/core/device.h"

namespace hone::opencl {

// Adds to info.features each capability whose probe builds, runs and gives the right answer. Raises
// info.local_memory_bytes where kernels can declare more than the driver reports. With
// HONE_PORTABLE set in the environment, tries nothing that is particular to a vendor.
void ProbeFeatures(Device& device, absl::string_view extensions, DeviceInfo& info);

}  // namespace hone::opencl

#endif  // HONE_KERNELS_BACKENDS_OPENCL_RUNTIME_PROBES_H_
