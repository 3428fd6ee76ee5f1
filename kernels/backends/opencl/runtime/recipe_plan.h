// Runs a recipe.

#ifndef HONE_KERNELS_BACKENDS_OPENCL_RUNTIME_RECIPE_PLAN_H_
#define HONE_KERNELS_BACKENDS_OPENCL_RUNTIME_RECIPE_PLAN_H_

#include <memory>

#include "kernels/backends/opencl/recipe.h"
#include "kernels/core/plan.h"

namespace hone::opencl {

// `device` must be an OpenCL device. The plan goes on working when the device gets a new context.
absl::StatusOr<std::unique_ptr<Plan>> MakeRecipePlan(Recipe recipe, Device& device);

}  // namespace hone::opencl

#endif  // HONE_KERNELS_BACKENDS_OPENCL_RUNTIME_RECIPE_PLAN_H_
