// The base of every family that runs through OpenCL and CUDA.

#ifndef HONE_KERNELS_BACKENDS_GPU_RECIPE_FAMILY_H_
#define HONE_KERNELS_BACKENDS_GPU_RECIPE_FAMILY_H_

#include <string>

#include "kernels/backends/gpu/recipe.h"
#include "kernels/core/family.h"

namespace hone::gpu {

class RecipeFamily : public Family {
 public:
  explicit RecipeFamily(std::string name, absl::string_view file = __builtin_FILE())
      : Family(std::move(name), Backend::kOpenCl, file) {}

  bool RunsOn(Backend backend) const final { return backend != Backend::kCpu; }
  absl::StatusOr<std::unique_ptr<Plan>> MakePlan(const Problem& problem, const Config& config,
                                                 Device& device) const final;
  std::string Program(const Problem& problem, const Config& config,
                      const DeviceInfo& device) const final {
    return RecipeFor(problem, config, device).Source();
  }
  absl::StatusOr<SourceFiles> Emit(const Problem& problem, const Config& config,
                                   const DeviceInfo& device) const final;

  virtual Recipe RecipeFor(const Problem& problem, const Config& config,
                           const DeviceInfo& device) const = 0;

 protected:
  // For Supports.
  absl::Status NeedAConfig(const Problem& problem, const DeviceInfo& device,
                           absl::string_view reason) const;
};

// low, 2 * low, … high.
std::vector<Value> PowersOfTwo(int64_t low, int64_t high);

// The least power of two that is at least `value`.
int64_t CeilPowerOfTwo(int64_t value);

}  // namespace hone::gpu

#endif  // HONE_KERNELS_BACKENDS_GPU_RECIPE_FAMILY_H_
