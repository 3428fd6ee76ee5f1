// One OpenCL device, which outlives the loss of its context.

#ifndef HONE_KERNELS_BACKENDS_OPENCL_RUNTIME_OPENCL_DEVICE_H_
#define HONE_KERNELS_BACKENDS_OPENCL_RUNTIME_OPENCL_DEVICE_H_

#include <chrono>
#include <filesystem>
#include <memory>
#include <mutex>

#include "absl/functional/function_ref.h"
#include "kernels/backends/opencl/runtime/context.h"
#include "kernels/discovery.h"

namespace hone::opencl {

class OpenClDevice final : public Device {
 public:
  // Creates the context and probes the device's features.
  static absl::StatusOr<std::unique_ptr<Device>> Open(const cl::Device& device, std::string id,
                                                      const DeviceOptions& options);

  const DeviceInfo& info() const override { return info_; }
  absl::StatusOr<std::unique_ptr<Buffer>> Allocate(int64_t bytes) override;
  absl::StatusOr<DeviceLimits> MeasureLimits(DType dtype) override;
  bool IsDown() override;

  // RESOURCE_EXHAUSTED if no buffer can be so large.
  absl::Status CheckBufferSize(int64_t bytes) const;

  // Gives `work` the context, which is a new one if the last was lost. An error that the context
  // does not survive becomes ABORTED; any other is returned as it is, and costs nothing more.
  absl::Status Use(absl::FunctionRef<absl::Status(Context&)> work);

 private:
  OpenClDevice(const cl::Device& device, const DeviceOptions& options);

  // Adds to info_.features each capability whose probe builds, runs and gives the right answer.
  // Raises info_.local_memory_bytes where kernels can declare more than the driver reports. With
  // HONE_PORTABLE set in the environment, tries nothing that is particular to a vendor.
  void ProbeFeatures(absl::string_view extensions);

  absl::StatusOr<std::shared_ptr<Context>> CurrentContext();

  const cl::Device device_;
  DeviceInfo info_;
  const std::filesystem::path program_cache_;

  std::mutex mutex_;
  std::shared_ptr<Context> context_;                  // null from a loss until the next use
  std::chrono::steady_clock::time_point refused_at_;  // when the driver last gave no context
};

// `buffer` must belong to an OpenCL device. DATA_LOSS if it is from an earlier context.
absl::StatusOr<cl::Buffer> MemoryOf(const Buffer& buffer, const Context& context);

}  // namespace hone::opencl

#endif  // HONE_KERNELS_BACKENDS_OPENCL_RUNTIME_OPENCL_DEVICE_H_
