#include "kernels/discovery.h"

#include <cstdlib>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "base/status.h"
#include "kernels/backends/cpu/runtime/cpu_device.h"

#ifdef HONE_OPENCL
#include "kernels/backends/cuda/cuda_device.h"
#include "kernels/backends/opencl/discovery.h"
#endif

namespace hone {
namespace {

std::unique_ptr<Device> OpenCpu(const DeviceOptions& options) {
  DeviceInfo host = cpu::DescribeHost();
  int most = options.cpu_threads;
  const bool is_limited =
      most > 0 || absl::SimpleAtoi(absl::NullSafeStringView(std::getenv("HONE_THREADS")), &most);
  if (is_limited && most > 0) host.compute_units = std::min(host.compute_units, most);
  return std::make_unique<cpu::CpuDevice>(std::move(host));
}

}  // namespace

Discovery DiscoverDevices(const DeviceOptions& options) {
  Discovery found;
  found.devices.push_back(OpenCpu(options));
#ifdef HONE_OPENCL
  const auto add = [&](Discovery more) {
    std::ranges::move(more.devices, std::back_inserter(found.devices));
    std::ranges::move(more.notes, std::back_inserter(found.notes));
  };
  if (options.opencl) add(opencl::DiscoverDevices(options, found.devices[0]->info()));
  if (options.cuda) add(cuda::DiscoverDevices(options));
#endif
  return found;
}

absl::StatusOr<std::unique_ptr<Device>> OpenDevice(absl::string_view id,
                                                   const DeviceOptions& options) {
  if (id == "cpu") return OpenCpu(options);
#ifdef HONE_OPENCL
  if (!absl::StartsWith(id, "cuda:")) return opencl::OpenDevice(id, options, cpu::DescribeHost());
  Discovery found = cuda::DiscoverDevices(options);
  for (std::unique_ptr<Device>& device : found.devices) {
    if (device->info().id == id) return std::move(device);
  }
  if (!found.notes.empty()) return NotFound(found.notes[0]);
#endif
  return NotFound("there is no device '", id, "'");
}

}  // namespace hone
