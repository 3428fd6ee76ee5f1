// Softmax with a team of work items a row, which it reads two or three times.

#include <algorithm>

#include "kernels/opencl/families.h"
#include "kernels/opencl/softmax/row_recipe.h"

namespace hone::opencl {
namespace {

constexpr char kParallelSoftmaxSource[] =
#include "kernels/opencl/softmax/parallel.cl.inc"
    ;
constexpr char kParallelSoftmaxDigest[] =
#include "kernels/opencl/parallel.digest.inc"
    ;

class ParallelSoftmax : public RecipeFamily {
 public:
  ParallelSoftmax() : RecipeFamily("parallel", kParallelSoftmaxDigest) {}

  absl::Status Supports(const Problem& problem, const DeviceInfo& device) const override {
    if (device.max_work_group < 4) return Need(false, "it needs work groups of 4 items");
    return NeedContiguousRows(problem);
  }

  Space SpaceFor(const Problem& problem, const DeviceInfo& device) const override {
    Space space(name());
    space.Parameter("grid", PowersOfTwo(4, 1024))
        .Parameter("vector", VectorWidths(problem, device))
        .Parameter("rows", PowersOfTwo(1, 16))
        .Parameter("unroll", {1, 2, 4, 8})
        .Parameter("passes", {2, 3})
        .Parameter("table", TableChoices(problem))
        .Require("vector * unroll is at most 64",
                 [](const Config& c) { return c["vector"] * c["unroll"] <= 64; })
        .Require("the table needs the row's exact maximum, and so three passes",
                 [](const Config& c) { return !c["table"] || c["passes"] == 3; });
    AddTeamRules(device, space);
    return space;
  }

  std::vector<Config> Suggest(const Problem& problem, const DeviceInfo& device) const override {
    const int64_t vector = BestVector(problem, device);
    const int64_t grid =
        std::min<int64_t>(CeilPowerOfTwo(problem.softmax()->width / vector / 8), 1024);
    const auto config = [&](int64_t grid, int64_t vector, int unroll, int passes, Value reduce) {
      return Config(name(), {{"grid", grid},
                             {"vector", vector},
                             {"rows", CeilDiv(64, grid)},
                             {"unroll", unroll},
                             {"passes", passes},
                             {"table", 0},
                             {"reduce", std::move(reduce)}});
    };
    // The second is Arm Compute Library's fixed choice for wide rows.
    return {config(grid, vector, 4, 2, BestReduce(device)), config(64, 4, 1, 3, "local")};
  }

  int Rank(const Problem&, const DeviceInfo&) const override { return 2; }

  Shape Tile(const Config& c) const override {
    return {c["rows"], c["grid"] * c["vector"] * c["unroll"]};
  }

  Recipe RecipeFor(const Problem& problem, const Config& c,
                   const DeviceInfo& device) const override {
    Recipe recipe =
        SweepRecipe(problem, device,
                    {c["grid"], c["rows"], c["vector"], c["unroll"], c.word("reduce")}, c["table"]);
    recipe.Define("PASSES", c["passes"]).Append(kParallelSoftmaxSource);
    recipe.launches = {{"softmax_parallel", SoftmaxArguments(problem, recipe),
                        CeilDiv(problem.softmax()->outer, c["rows"]), c["grid"] * c["rows"]}};
    return recipe;
  }
};

}  // namespace

std::unique_ptr<Family> MakeParallelSoftmax() { return std::make_unique<ParallelSoftmax>(); }

}  // namespace hone::opencl
