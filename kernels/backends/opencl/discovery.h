// Finds the OpenCL devices.

#ifndef HONE_KERNELS_BACKENDS_OPENCL_DISCOVERY_H_
#define HONE_KERNELS_BACKENDS_OPENCL_DISCOVERY_H_

#include <memory>

#include "kernels/discovery.h"

namespace hone::opencl {

// `host` describes the cores that a driver for CPUs runs on.
Discovery DiscoverDevices(const DeviceOptions& options, const DeviceInfo& host);

absl::StatusOr<std::unique_ptr<Device>> OpenDevice(absl::string_view id,
                                                   const DeviceOptions& options,
                                                   const DeviceInfo& host);

}  // namespace hone::opencl

#endif  // HONE_KERNELS_BACKENDS_OPENCL_DISCOVERY_H_
