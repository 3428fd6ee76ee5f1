#include "kernels/discovery.h"

#include "base/status.h"
#include "kernels/backends/cpu/runtime/cpu_device.h"
#include "kernels/backends/opencl/runtime/discovery.h"

namespace hone {

Discovery DiscoverDevices([[maybe_unused]] const DeviceOptions& options) {
  const DeviceInfo host = cpu::DescribeHost();
  Discovery found;
#ifdef HONE_OPENCL
  found = opencl::DiscoverDevices(options, host);
#endif
  found.devices.insert(found.devices.begin(), std::make_unique<cpu::CpuDevice>(host));
  return found;
}

absl::StatusOr<std::unique_ptr<Device>> OpenDevice(absl::string_view id,
                                                   [[maybe_unused]] const DeviceOptions& options) {
  if (id == "cpu") return std::make_unique<cpu::CpuDevice>(cpu::DescribeHost());
#ifdef HONE_OPENCL
  return opencl::OpenDevice(id, options, cpu::DescribeHost());
#else
  return NotFound("there is no device '", id, "' in this build");
#endif
}

}  // namespace hone
