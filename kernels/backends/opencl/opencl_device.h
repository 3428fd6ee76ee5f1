// One OpenCL device, which outlives the loss of its context.

#ifndef HONE_KERNELS_BACKENDS_OPENCL_OPENCL_DEVICE_H_
#define HONE_KERNELS_BACKENDS_OPENCL_OPENCL_DEVICE_H_

#include <atomic>
#include <chrono>
#include <memory>
#include <mutex>

#include "absl/functional/function_ref.h"
#include "kernels/backends/gpu/runtime/recipe_device.h"
#include "kernels/backends/opencl/context.h"
#include "kernels/discovery.h"

namespace hone::opencl {

class OpenClDevice final : public gpu::RecipeDevice {
 public:
  // The context is made when it is first needed.
  OpenClDevice(cl::Device device, DeviceInfo unprobed, DeviceOptions options)
      : device_(std::move(device)), unprobed_(std::move(unprobed)), options_(std::move(options)) {}

  const DeviceInfo& info() const override;
  const DeviceInfo& unprobed() const override { return unprobed_; }
  absl::StatusOr<std::unique_ptr<Buffer>> Allocate(int64_t bytes) override;
  absl::StatusOr<std::unique_ptr<Plan>> Build(gpu::Recipe recipe) override;
  bool IsDown() override;
  absl::Status Wake() override { return CurrentContext().status(); }
  void Vacate() override;
  void FreeScratch() override;

  // The most items that one work group of the kernel can have.
  int64_t MostItems(const cl::Kernel& kernel) const;

  // How many buffers it has, which those count themselves.
  std::atomic<int64_t>& buffers() { return buffers_; }

  // RESOURCE_EXHAUSTED if no buffer can be so large.
  absl::Status CheckBufferSize(int64_t bytes) const;

  // Gives `work` the context, which is a new one if the last was lost. An error that the context
  // does not survive becomes ABORTED; any other is returned as it is, and costs nothing more.
  absl::Status Use(absl::FunctionRef<absl::Status(Context&)> work);

 private:
  // Each capability whose probe builds, runs and gives the right answer, and the local memory that
  // kernels can declare, which may be more than the driver reports. With HONE_PORTABLE set in the
  // environment, tries nothing that is particular to a vendor. The answer is kept with the
  // programs.
  DeviceInfo Probed();

  absl::StatusOr<std::shared_ptr<Context>> CurrentContext();

  const cl::Device device_;
  const DeviceInfo unprobed_;
  const DeviceOptions options_;
  mutable std::once_flag probing_;
  mutable DeviceInfo info_;
  std::atomic<int64_t> buffers_ = 0;

  std::mutex mutex_;
  std::shared_ptr<Context> context_;  // null until the next use
  bool lost_ = false;                 // the last context was, and there is no new one
  std::chrono::steady_clock::time_point refused_at_;  // when the driver last gave no context
};

// `buffer` must belong to an OpenCL device. DATA_LOSS if it is from an earlier context.
absl::StatusOr<cl::Buffer> MemoryOf(const Buffer& buffer, const Context& context);

}  // namespace hone::opencl

#endif  // HONE_KERNELS_BACKENDS_OPENCL_OPENCL_DEVICE_H_
