// What OpenCL's and CUDA's devices have in common: they run recipes.

#ifndef HONE_KERNELS_BACKENDS_GPU_RUNTIME_RECIPE_DEVICE_H_
#define HONE_KERNELS_BACKENDS_GPU_RUNTIME_RECIPE_DEVICE_H_

#include <memory>

#include "kernels/backends/gpu/recipe.h"
#include "kernels/core/device.h"

namespace hone::gpu {

// To time short kernels, a burst of them is queued behind gate.cl, which only waits. Drivers block
// the host once too many launches are pending.
inline constexpr int64_t kLaunchesABurst = 200;

// A step takes at least 2 ns, so this gives the host 12 microseconds a launch.
inline constexpr int kGateStepsALaunch = 6000;

class RecipeDevice : public Device {
 public:
  absl::StatusOr<DeviceLimits> MeasureLimits(DType dtype) final;
  absl::Status SelfTest() final;

  // As MakeRecipePlan.
  virtual absl::StatusOr<std::unique_ptr<Plan>> Build(Recipe recipe) = 0;

  // Runs the kernel `probe`, each of whose work items writes 1 if it saw the right value.
  absl::Status Probe(absl::string_view source, absl::string_view macro, int64_t value = 1,
                     const char* options = kBuildOptions);
};

}  // namespace hone::gpu

#endif  // HONE_KERNELS_BACKENDS_GPU_RUNTIME_RECIPE_DEVICE_H_
