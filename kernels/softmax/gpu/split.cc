// Softmax with several work groups a row, for rows too few to fill the device.

#include <algorithm>

#include "kernels/softmax/gpu/split.cl.inc"
#include "kernels/softmax/gpu/sweeps.h"

namespace hone::gpu {
namespace {

class SplitSoftmax : public RecipeFamily {
 public:
  SplitSoftmax() : RecipeFamily("split") {}

  absl::Status Supports(const Problem& problem, const DeviceInfo& device) const override {
    if (absl::Status rows = NeedContiguousRows(problem); !rows.ok()) return rows;
    return NeedAConfig(problem, device, "it is for a few rows of at least 512 columns");
  }

  Space SpaceFor(const Problem& problem, const DeviceInfo& device) const override {
    const Softmax p = SoftmaxOf(problem);
    Space space(name());
    space.Parameter("parts", PowersOfTwo(2, 256))
        .Parameter("grid", PowersOfTwo(16, 1024))
        .Parameter("vector", VectorWidths(problem, device))
        .Parameter("unroll", {1, 2, 4})
        .Require("a part has at least 256 columns",
                 [p](const Config& c) { return p.width >= 256 * c["parts"]; })
        .Require("there is an item to read each part's summary",
                 [](const Config& c) { return c["parts"] <= c["grid"]; })
        .Require("the summaries fit 32 MiB",
                 [p](const Config& c) { return p.outer * c["parts"] * 8 <= kMaxPartialBytes; });
    AddTeamRules(device, space);
    return space;
  }

  std::vector<Config> Suggest(const Problem& problem, const DeviceInfo& device) const override {
    const Softmax& p = SoftmaxOf(problem);
    const int64_t parts =
        std::min(4 * device.compute_units / std::max<int64_t>(p.outer, 1), p.width / 2048);
    return {{name(),
             {{"parts", parts},
              {"grid", device.is_gpu ? 256 : 16},
              {"vector", BestVector(problem, device)},
              {"unroll", 2},
              {"reduce", BestReduce(device)}}}};
  }

  Shape Tile(const Config& c) const override {
    return {1, c["parts"] * std::max<int64_t>(256, c["grid"] * c["vector"])};
  }

  Recipe RecipeFor(const Problem& problem, const Config& c,
                   const DeviceInfo& device) const override {
    const Softmax& p = SoftmaxOf(problem);
    Recipe recipe =
        SweepRecipe(problem, device, {c["grid"], 1, c["vector"], c["unroll"], c.word("reduce")});
    recipe.Append(kSplitSource);
    const int64_t groups = p.outer * c["parts"];
    recipe.scratch_bytes[Memory::kPartials] = groups * 8;
    const std::vector<Argument> arguments =
        SoftmaxArguments(problem, recipe,
                         {{"stats", Memory::kPartials},
                          {"parts", static_cast<int32_t>(c["parts"])},
                          recipe.Index("each", CeilDiv(p.width / c["vector"], c["parts"]))});
    recipe.launches = {{"softmax_summarise", arguments, groups, c["grid"]},
                       {"softmax_finish", arguments, groups, c["grid"]}};
    return recipe;
  }
};

}  // namespace

std::unique_ptr<Family> MakeSplitSoftmax() { return std::make_unique<SplitSoftmax>(); }

}  // namespace hone::gpu
