// The host's cores as a device.

#ifndef HONE_KERNELS_BACKENDS_CPU_RUNTIME_CPU_DEVICE_H_
#define HONE_KERNELS_BACKENDS_CPU_RUNTIME_CPU_DEVICE_H_

#include <cstdint>
#include <filesystem>
#include <memory>
#include <mutex>
#include <utility>

#include "absl/functional/function_ref.h"
#include "kernels/backends/cpu/cpu_plan.h"
#include "kernels/core/device.h"

namespace hone::cpu {

// Reads proc/ and sys/ under `root`. Threads respect the affinity mask and the cgroup's quota, and
// memory its limit. Where the kernel does not list a cache, a common size stands in.
DeviceInfo DescribeHost(const std::filesystem::path& root = "/");

class CpuDevice final : public Device {
 public:
  // `info` may claim any number of threads and any cache sizes, but only usable instruction sets.
  explicit CpuDevice(DeviceInfo info) : info_(std::move(info)) {}

  const DeviceInfo& info() const override { return info_; }
  absl::StatusOr<std::unique_ptr<Buffer>> Allocate(int64_t bytes) override;
  absl::StatusOr<DeviceLimits> MeasureLimits(DType dtype) override;

  void FreeScratch() override;

  // Runs `work` alone on the device, and returns its time in microseconds. That leaves out starting
  // threads and growing the scratch, which only the first use with these `needs` does.
  absl::StatusOr<double> Use(const Needs& needs, absl::FunctionRef<void(const Workspace&)> work);

 private:
  const DeviceInfo info_;
  std::mutex mutex_;
  ThreadPool pool_;
  std::unique_ptr<Buffer> scratch_;
};

}  // namespace hone::cpu

#endif  // HONE_KERNELS_BACKENDS_CPU_RUNTIME_CPU_DEVICE_H_
