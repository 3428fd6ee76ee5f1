// Softmax with each row in a team's registers.

#include <algorithm>

#include "kernels/softmax/gpu/held.cl.inc"
#include "kernels/softmax/gpu/registers.cl.inc"
#include "kernels/softmax/gpu/row_recipe.h"

namespace hone::gpu {
namespace {

class RegistersSoftmax : public RecipeFamily {
 public:
  RegistersSoftmax() : RecipeFamily("registers") {}

  absl::Status Supports(const Problem& problem, const DeviceInfo& device) const override {
    if (absl::Status rows = NeedContiguousRows(problem); !rows.ok()) return rows;
    return Need(
        SoftmaxOf(problem).width <= std::min(kFloatsAGroup, kFloatsAnItem * device.max_work_group),
        "a row does not fit a work group's registers");
  }

  Space SpaceFor(const Problem& problem, const DeviceInfo& device) const override {
    const int64_t width = SoftmaxOf(problem).width;
    const auto floats = [width](const Config& c) { return BlockFor(width, c) * c["vector"]; };
    Space space(name());
    space.Parameter("grid", PowersOfTwo(1, 1024))
        .Parameter("vector", VectorWidths(problem, device))
        .Parameter("rows", PowersOfTwo(1, 128))
        .Require("an item holds at most 128 values, and a group 49,152",
                 [floats](const Config& c) {
                   return floats(c) <= kFloatsAnItem &&
                          floats(c) * c["grid"] * c["rows"] <= kFloatsAGroup;
                 })
        .Require("at least half of a team has a vector to hold", [width](const Config& c) {
          return c["grid"] * c["vector"] <= CeilPowerOfTwo(width);
        });
    AddTeamRules(device, space);
    return space;
  }

  std::vector<Config> Suggest(const Problem& problem, const DeviceInfo& device) const override {
    const Softmax& p = SoftmaxOf(problem);
    std::vector<Config> configs;
    for (const auto& [floats, group] : {std::pair{32, 128}, {16, 128}, {8, 256}, {64, 64}}) {
      const int64_t grid = std::clamp<int64_t>(CeilPowerOfTwo(CeilDiv(p.width, floats)), 4, 512);
      configs.push_back({name(),
                         {{"grid", grid},
                          {"vector", BestVector(problem, device)},
                          {"rows", CeilDiv(group, grid)},
                          {"reduce", BestReduce(device)}}});
    }
    return configs;
  }

  Shape Tile(const Config& c) const override { return {c["rows"], c["grid"] * c["vector"]}; }

  Recipe RecipeFor(const Problem& problem, const Config& c,
                   const DeviceInfo& device) const override {
    const Softmax& p = SoftmaxOf(problem);
    Recipe recipe =
        RowRecipe(problem, device,
                  {c["grid"], c["rows"], c["vector"], BlockFor(p.width, c), c.word("reduce")});
    recipe.Append(kHeldSource).Append(kRegistersSource);
    recipe.launches = {{"softmax_registers", SoftmaxArguments(problem, recipe),
                        CeilDiv(p.outer, c["rows"]), c["grid"] * c["rows"]}};
    return recipe;
  }

 private:
  static constexpr int64_t kFloatsAnItem = 128;
  static constexpr int64_t kFloatsAGroup = 49152;

  // The vectors that an item holds.
  static int64_t BlockFor(int64_t width, const Config& c) {
    return std::max<int64_t>(1, CeilDiv(width / c["vector"], c["grid"]));
  }
};

}  // namespace

std::unique_ptr<Family> MakeRegistersSoftmax() { return std::make_unique<RegistersSoftmax>(); }

}  // namespace hone::gpu
