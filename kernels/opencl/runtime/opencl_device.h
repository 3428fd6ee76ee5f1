// One OpenCL device, with its context, queue, programs and scratch memory.

#ifndef HONE_KERNELS_OPENCL_RUNTIME_OPENCL_DEVICE_H_
#define HONE_KERNELS_OPENCL_RUNTIME_OPENCL_DEVICE_H_

#include <map>
#include <memory>
#include <mutex>

#include "kernels/discovery.h"
#include "kernels/opencl/recipe.h"
#include "kernels/opencl/runtime/api.h"
#include "kernels/opencl/runtime/programs.h"

namespace hone::opencl {

class OpenClDevice final : public Device {
 public:
  // Creates the context and probes the device's features.
  static absl::StatusOr<std::unique_ptr<Device>> Open(const cl::Device& device, std::string id,
                                                      const DeviceOptions& options);

  const DeviceInfo& info() const override { return info_; }
  absl::StatusOr<std::unique_ptr<Buffer>> Allocate(int64_t bytes) override;
  absl::StatusOr<DeviceLimits> MeasureLimits(DType dtype) override;

  // In order, with profiling.
  const cl::CommandQueue& queue() const { return queue_; }
  Programs& programs() { return programs_; }

  // Held from a call's first argument to its end, and for Scratch.
  std::mutex& run_mutex() { return run_mutex_; }

  // At least `bytes`, kept between calls. Valid until the next call for the same `memory`.
  absl::StatusOr<const Buffer*> Scratch(Memory memory, int64_t bytes);

  // Frees scratch memory, whose contents a failed call leaves unknown.
  void DropScratch() { scratch_.clear(); }

 private:
  OpenClDevice(const cl::Device& device, const cl::Context& context, cl::CommandQueue queue,
               const DeviceOptions& options);

  DeviceInfo info_;
  const cl::Context context_;
  const cl::CommandQueue queue_;
  Programs programs_;
  std::mutex run_mutex_;
  std::map<Memory, std::unique_ptr<Buffer>> scratch_;
};

}  // namespace hone::opencl

#endif  // HONE_KERNELS_OPENCL_RUNTIME_OPENCL_DEVICE_H_
