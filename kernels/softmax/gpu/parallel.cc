// Softmax with a team of work items a row, in two or three passes.

#include <algorithm>

#include "kernels/softmax/gpu/parallel.cl.inc"
#include "kernels/softmax/gpu/sweeps.h"

namespace hone::gpu {
namespace {

class ParallelSoftmax : public RecipeFamily {
 public:
  ParallelSoftmax() : RecipeFamily("parallel") {}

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
        .Parameter("keep", {0, 1, 2, 3, 4, 6, 7, 8, 12, 16})
        .Require(
            "blocks are kept only in two passes, in 16-byte units, and not past the row's end",
            [bytes = SizeOf(problem.dtype()), width = SoftmaxOf(problem).width](const Config& c) {
              return c["keep"] == 0 || (c["passes"] == 2 && c["vector"] * bytes == 16 &&
                                        (c["keep"] - 1) * BlockColumns(c) < width);
            })
        .Require(
            "the kept blocks fit local memory",
            [bytes = SizeOf(problem.dtype()), most = device.local_memory_bytes](const Config& c) {
              const int64_t board =
                  c.word("reduce") == "shuffle" ? 1024 : 8 * c["grid"] * c["rows"] + 64;
              return ShelfBytes(c, bytes) + board <= most;
            })
        .Require("vector * unroll is at most 64",
                 [](const Config& c) { return c["vector"] * c["unroll"] <= 64; })
        .Require("the table needs the row's exact maximum, and so three passes",
                 [](const Config& c) { return !c["table"] || c["passes"] == 3; });
    AddTeamRules(device, space);
    return space;
  }

  std::vector<Config> Suggest(const Problem& problem, const DeviceInfo& device) const override {
    const int64_t width = SoftmaxOf(problem).width, vector = BestVector(problem, device);
    std::vector<Config> configs;
    // Groups that share a compute unit overlap one's reading with another's writing.
    for (const auto& [most_grid, groups_a_unit] :
         {std::pair{512, 2}, {1024, 1}, {256, 3}, {1024, 99}}) {
      const int64_t grid = std::min<int64_t>(CeilPowerOfTwo(width / vector / 8), most_grid);
      const int64_t rows = CeilDiv(64, grid), block = grid * vector * 4;
      const int64_t room = device.local_memory_bytes / groups_a_unit - 2048;
      const int64_t keep =
          std::min(CeilDiv(width, block), room / (block * rows * SizeOf(problem.dtype())));
      configs.push_back({name(),
                         {{"grid", grid},
                          {"vector", vector},
                          {"rows", rows},
                          {"unroll", 4},
                          {"passes", 2},
                          {"keep", keep},
                          {"reduce", BestReduce(device)}}});
    }
    // Arm Compute Library's fixed choice for wide rows.
    configs.push_back(
        {name(), {{"grid", 64}, {"vector", 4}, {"rows", 1}, {"unroll", 1}, {"passes", 3}}});
    return configs;
  }

  Shape Tile(const Config& c) const override {
    return {c["rows"], BlockColumns(c) * std::max<int64_t>(1, c["keep"])};
  }

  Recipe RecipeFor(const Problem& problem, const Config& c,
                   const DeviceInfo& device) const override {
    Recipe recipe = SweepRecipe(problem, device,
                                {c["grid"], c["rows"], c["vector"], c["unroll"], c.word("reduce")},
                                c["table"], c["keep"]);
    recipe.Define("PASSES", c["passes"]).Append(kParallelSource);
    recipe.launches = {{"softmax_parallel", SoftmaxArguments(problem, recipe),
                        CeilDiv(SoftmaxOf(problem).outer, c["rows"]), c["grid"] * c["rows"]}};
    return recipe.Pool("softmax_parallel",
                       std::max<int64_t>(ShelfBytes(c, SizeOf(problem.dtype())), 16));
  }

 private:
  static int64_t ShelfBytes(const Config& c, int64_t element_bytes) {
    return c["keep"] * BlockColumns(c) * c["rows"] * element_bytes;
  }

  // What a team reads in one step.
  static int64_t BlockColumns(const Config& c) { return c["grid"] * c["vector"] * c["unroll"]; }
};

}  // namespace

std::unique_ptr<Family> MakeParallelSoftmax() { return std::make_unique<ParallelSoftmax>(); }

}  // namespace hone::gpu
