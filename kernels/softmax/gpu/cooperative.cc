// Softmax with each row in the registers of several work groups, which wait for one another.

#include <algorithm>

#include "kernels/softmax/gpu/cooperative.cl.inc"
#include "kernels/softmax/gpu/held.cl.inc"
#include "kernels/softmax/gpu/row_recipe.h"

namespace hone::gpu {
namespace {

class CooperativeSoftmax : public RecipeFamily {
 public:
  CooperativeSoftmax() : RecipeFamily("cooperative") {}

  absl::Status Supports(const Problem& problem, const DeviceInfo& device) const override {
    if (absl::Status rows = NeedContiguousRows(problem); !rows.ok()) return rows;
    if (!device.features.contains(kPtx)) return Need(false, "it needs NVIDIA's memory model");
    return NeedAConfig(problem, device, "a row is too narrow to share, or too wide to hold");
  }

  Space SpaceFor(const Problem& problem, const DeviceInfo& device) const override {
    const Softmax p = SoftmaxOf(problem);
    const int64_t vector = 16 / SizeOf(problem.dtype());
    return Space(name())
        .Parameter("grid", PowersOfTwo(64, 1024))
        .Parameter("vector", {vector / 2, vector})
        .Parameter("hold", {1, 2, 3, 4, 6, 8, 12, 16})
        .Require(
            "an item holds at most 96 values, and a group 32,768",
            [](const Config& c) { return c["hold"] * c["vector"] <= 96 && Capacity(c) <= 32768; })
        .Require("a row has from 2 to 256 parts",
                 [p](const Config& c) { return Parts(p, c) >= 2 && Parts(p, c) <= 256; })
        .Require("a row's parts fit the device at once",
                 [p, units = device.compute_units](const Config& c) {
                   return Parts(p, c) <= units * (c["grid"] <= 128 ? 2 : 1);
                 })
        .Require("the summaries fit 16 MiB",
                 [p](const Config& c) { return SlotBytes(p, c) <= kMaxPartialBytes / 2; });
  }

  std::vector<Config> Suggest(const Problem& problem, const DeviceInfo& device) const override {
    const int64_t vector = 16 / SizeOf(problem.dtype());
    const bool few =
        SoftmaxOf(problem).outer * SoftmaxOf(problem).width < 8192 * device.compute_units;
    std::vector<Config> configs;
    for (const auto& [grid, floats] :
         {std::pair{256, few ? 8 : 32}, {128, 64}, {512, 32}, {256, 16}}) {
      configs.push_back({name(), {{"grid", grid}, {"vector", vector}, {"hold", floats / vector}}});
    }
    return configs;
  }

  Shape Tile(const Config& c) const override { return {1, 2 * Capacity(c)}; }

  Recipe RecipeFor(const Problem& problem, const Config& c,
                   const DeviceInfo& device) const override {
    const Softmax& p = SoftmaxOf(problem);
    Recipe recipe = RowRecipe(problem, device, {c["grid"], 1, c["vector"], c["hold"], "shuffle"});
    recipe.Define("SLOTS_A_LANE", CeilDiv(Parts(p, c), 32))
        .Append(kHeldSource)
        .Append(kCooperativeSource);
    recipe.scratch_bytes[Memory::kZeroed] = SlotBytes(p, c);
    const int64_t parts = Parts(p, c);
    // Parts start a whole number of cache lines apart.
    const int64_t each = RoundUp(CeilDiv(p.width / c["vector"], parts), 16);
    recipe.launches = {{"softmax_cooperative",
                        SoftmaxArguments(problem, recipe,
                                         {{"slots", Memory::kZeroed},
                                          {"parts", static_cast<int32_t>(parts)},
                                          recipe.Index("each", each)}),
                        p.outer * parts, c["grid"]}};
    return recipe;
  }

 private:
  static int64_t Capacity(const Config& c) { return c["grid"] * c["vector"] * c["hold"]; }
  static int64_t Parts(const Softmax& p, const Config& c) { return CeilDiv(p.width, Capacity(c)); }
  static int64_t SlotBytes(const Softmax& p, const Config& c) {
    return p.outer * (Parts(p, c) + 1) * 8;
  }
};

}  // namespace

std::unique_ptr<Family> MakeCooperativeSoftmax() { return std::make_unique<CooperativeSoftmax>(); }

}  // namespace hone::gpu
