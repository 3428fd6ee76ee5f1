// What the OpenCL back end gives the rest of hone.

#ifndef HONE_KERNELS_OPENCL_BACKEND_H_
#define HONE_KERNELS_OPENCL_BACKEND_H_

#include <memory>
#include <vector>

#include "kernels/discovery.h"
#include "kernels/family.h"

namespace hone::opencl {

Discovery DiscoverDevices(const DeviceOptions& options);

absl::StatusOr<std::unique_ptr<Device>> OpenDevice(absl::string_view id,
                                                   const DeviceOptions& options);

std::vector<std::unique_ptr<Family>> MakeFamilies();

}  // namespace hone::opencl

#endif  // HONE_KERNELS_OPENCL_BACKEND_H_
