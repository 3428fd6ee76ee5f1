#include "kernels/backends/gpu/runtime/recipe_device.h"

#include <algorithm>
#include <limits>

#include "base/status.h"
#include "kernels/backends/gpu/runtime/probes.cl.inc"

namespace hone::gpu {

absl::Status RecipeDevice::Probe(absl::string_view source, absl::string_view macro, int64_t value,
                                 const char* options) {
  Recipe recipe;
  recipe.Define(macro, value).Append(source).build_options = options;
  const int64_t items = std::min<int64_t>(128, unprobed().max_work_group);
  recipe.launches = {{"probe", {{"right", Memory::kOutput}}, 1, items}};
  Bytes right(items);
  HONE_ASSIGN_OR_RETURN(const auto plan, Build(std::move(recipe)));
  HONE_ASSIGN_OR_RETURN(const auto output, Upload(right));
  HONE_RETURN_IF_ERROR(plan->Run({.outputs = {output.get()}}).status());
  HONE_RETURN_IF_ERROR(output->Read(0, absl::MakeSpan(right)));
  if (std::ranges::count(right, std::byte{1}) == items) return absl::OkStatus();
  return Internal("its result is wrong");
}

absl::Status RecipeDevice::SelfTest() { return Probe(kProbesSource, "PROBE_NOTHING"); }

absl::StatusOr<std::unique_ptr<Plan>> MakeRecipePlan(Recipe recipe, Device& device) {
  for (const Launch& launch : recipe.launches) {
    if (launch.groups > std::numeric_limits<int32_t>::max()) {
      return InvalidArgument("this config needs ", launch.groups,
                             " work groups, and the limit is 2^31 - 1; give each group more work");
    }
  }
  return static_cast<RecipeDevice&>(device).Build(std::move(recipe));
}

}  // namespace hone::gpu
