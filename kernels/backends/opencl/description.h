// What a driver says of a device, put right where it is known to be wrong.

#ifndef HONE_KERNELS_BACKENDS_OPENCL_DESCRIPTION_H_
#define HONE_KERNELS_BACKENDS_OPENCL_DESCRIPTION_H_

#include "kernels/backends/opencl/api.h"
#include "kernels/core/device.h"

namespace hone::opencl {

// Opens no context, and gives no id. FAILED_PRECONDITION for a device that is too old.
absl::StatusOr<DeviceInfo> Describe(const cl::Device& device);

}  // namespace hone::opencl

#endif  // HONE_KERNELS_BACKENDS_OPENCL_DESCRIPTION_H_
