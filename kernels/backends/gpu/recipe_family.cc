#include "kernels/backends/gpu/recipe_family.h"

#include <algorithm>
#include <bit>

namespace hone::gpu {

absl::StatusOr<std::unique_ptr<Plan>> RecipeFamily::MakePlan(const Problem& problem,
                                                             const Config& config,
                                                             Device& device) const {
  return MakeRecipePlan(RecipeFor(problem, config, device.info()), device);
}

absl::Status RecipeFamily::NeedAConfig(const Problem& problem, const DeviceInfo& device,
                                       absl::string_view reason) const {
  bool found = false;
  SpaceFor(problem, device).ForEach([&](const Config&) { return !(found = true); });
  return Need(found, reason);
}

std::vector<Value> PowersOfTwo(int64_t low, int64_t high) {
  std::vector<Value> values;
  for (int64_t value = low; value <= high; value *= 2) values.emplace_back(value);
  return values;
}

int64_t CeilPowerOfTwo(int64_t value) {
  return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(std::max<int64_t>(value, 1))));
}

}  // namespace hone::gpu
