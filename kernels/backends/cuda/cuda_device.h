// An NVIDIA GPU, through the CUDA driver.

#ifndef HONE_KERNELS_BACKENDS_CUDA_CUDA_DEVICE_H_
#define HONE_KERNELS_BACKENDS_CUDA_CUDA_DEVICE_H_

#include <memory>
#include <mutex>
#include <string>

#include "base/lru_cache.h"
#include "kernels/backends/cuda/compiler.h"
#include "kernels/backends/cuda/context.h"
#include "kernels/backends/gpu/runtime/recipe_device.h"
#include "kernels/discovery.h"

namespace hone::cuda {

// Finds nothing, and says nothing, on a machine with no CUDA driver.
Discovery DiscoverDevices(const DeviceOptions& options);

class CudaDevice final : public gpu::RecipeDevice {
 public:
  // The context is taken when it is first needed, which building a plan is not.
  CudaDevice(int card, int driver_version, Compiler compiler, const DeviceOptions& options);

  const DeviceInfo& info() const override { return info_; }
  absl::StatusOr<std::unique_ptr<Buffer>> Allocate(int64_t bytes) override;
  absl::StatusOr<std::unique_ptr<Plan>> Build(gpu::Recipe recipe) override;
  bool IsDown() override;
  absl::Status Wake() override { return CurrentContext().status(); }
  void Vacate() override;
  void FreeScratch() override;

  // ABORTED once it is lost.
  absl::StatusOr<std::shared_ptr<Context>> CurrentContext();

  // `users` is the recipe, if the source is a user's.
  absl::StatusOr<std::shared_ptr<const std::string>> BinaryOf(const std::string& source,
                                                              const gpu::Recipe* users = nullptr);

  // Whether a kernel can start before the one before it has ended.
  bool overlaps() const { return overlaps_; }

 private:
  const int card_;
  const int architecture_;
  const bool overlaps_;
  const Compiler compiler_;
  const std::filesystem::path program_cache_;
  DeviceInfo info_;
  LruCache<const std::string> binaries_{256};

  std::mutex mutex_;
  std::shared_ptr<Context> context_;
};

// Of a buffer that a CudaDevice allocated.
void* AddressOf(const Buffer& buffer);

}  // namespace hone::cuda

#endif  // HONE_KERNELS_BACKENDS_CUDA_CUDA_DEVICE_H_
