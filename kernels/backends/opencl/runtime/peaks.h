// Measures an OpenCL device's memory bandwidth and arithmetic rate.

#ifndef HONE_KERNELS_BACKENDS_OPENCL_RUNTIME_PEAKS_H_
#define HONE_KERNELS_BACKENDS_OPENCL_RUNTIME_PEAKS_H_

#include "kernels/core/device.h"

namespace hone::opencl {

absl::StatusOr<DeviceLimits> MeasureLimits(Device& device, DType dtype);

}  // namespace hone::opencl

#endif  // HONE_KERNELS_BACKENDS_OPENCL_RUNTIME_PEAKS_H_
