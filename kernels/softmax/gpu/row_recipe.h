// What the softmax families share on the host.

#ifndef HONE_KERNELS_SOFTMAX_GPU_ROW_RECIPE_H_
#define HONE_KERNELS_SOFTMAX_GPU_ROW_RECIPE_H_

#include <string>
#include <vector>

#include "kernels/backends/gpu/recipe_family.h"
#include "kernels/softmax/softmax.h"

namespace hone::gpu {

// The macros of row.cl.
struct Teams {
  int64_t grid = 1;
  int64_t rows = 1;
  int64_t vector = 1;
  int64_t block = 1;
  std::string reduce = "local";
};

// Sources up to scaling.cl, and up to row.cl.
Recipe ScalingRecipe(const Problem& problem, const DeviceInfo& device, int64_t vector,
                     int64_t block);
Recipe RowRecipe(const Problem& problem, const DeviceInfo& device, const Teams& teams);

// SOFTMAX_PARAMETERS, then `more`. The columns kernel takes `inner` in place of the rows.
std::vector<Argument> SoftmaxArguments(const Problem& problem, const Recipe& recipe,
                                       const std::vector<Argument>& more = {});

absl::Status NeedContiguousRows(const Problem& problem);

// Vector widths up to the widest that the device and the rows have a use for, and that one.
std::vector<Value> VectorWidths(const Problem& problem, const DeviceInfo& device);
int64_t BestVector(const Problem& problem, const DeviceInfo& device);

// {0, 1} for 8-bit input, else {0}.
std::vector<Value> TableChoices(const Problem& problem);

// Adds the parameter `reduce`, and the rules for a space that has `grid` and may have `rows`.
void AddTeamRules(const DeviceInfo& device, Space& space);
std::string BestReduce(const DeviceInfo& device);

}  // namespace hone::gpu

#endif  // HONE_KERNELS_SOFTMAX_GPU_ROW_RECIPE_H_
