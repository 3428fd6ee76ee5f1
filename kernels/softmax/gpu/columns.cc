// Softmax along an inner axis, in place: no transposed copy is made.

#include <algorithm>

#include "kernels/softmax/gpu/columns.cl.inc"
#include "kernels/softmax/gpu/row_recipe.h"

namespace hone::gpu {
namespace {

class ColumnsSoftmax : public RecipeFamily {
 public:
  ColumnsSoftmax() : RecipeFamily("columns") {}

  absl::Status Supports(const Problem& problem, const DeviceInfo&) const override {
    return Need(SoftmaxOf(problem).inner > 1, "it runs softmax along an inner axis");
  }

  Space SpaceFor(const Problem& problem, const DeviceInfo& device) const override {
    const Softmax p = SoftmaxOf(problem);
    return Space(name())
        .Parameter("lanes", PowersOfTwo(1, 256))
        .Parameter("grid", PowersOfTwo(1, 1024))
        .Parameter("vector", VectorWidths(problem, device))
        .Parameter("held", {0, 1})
        .Require("vector divides the inner size",
                 [p](const Config& c) { return p.inner % c["vector"] == 0; })
        .Require("at least half of the lanes and of the grid have work",
                 [p](const Config& c) {
                   return c["lanes"] * c["vector"] <= CeilPowerOfTwo(p.inner) &&
                          c["grid"] <= CeilPowerOfTwo(p.width);
                 })
        .Require(
            "lanes * grid fits the device's work group and local memory",
            [most = device.max_work_group, bytes = device.local_memory_bytes](const Config& c) {
              const int64_t group = c["lanes"] * c["grid"];
              return group <= most && group * c["vector"] * 8 <= bytes;
            })
        .Require("an item holds at most 64 values, and a group 32,768",
                 [p](const Config& c) { return !c["held"] || CanHold(p, c); });
  }

  std::vector<Config> Suggest(const Problem& problem, const DeviceInfo& device) const override {
    const Softmax& p = SoftmaxOf(problem);
    const int64_t bytes = SizeOf(problem.dtype());
    const int64_t vector = std::min<int64_t>(p.inner & -p.inner, device.is_gpu ? 4 : 8);
    std::vector<Config> configs;
    for (const auto& [line, group] : {std::pair{64, 256}, {32, 256}, {128, 512}, {128, 256}}) {
      const int64_t grid = std::min(CeilPowerOfTwo(p.width / 8), group * vector * bytes / line);
      const int64_t lanes = std::min(CeilPowerOfTwo(p.inner / vector), group / grid);
      Config config(name(),
                    {{"lanes", lanes}, {"grid", device.is_gpu ? grid : 1}, {"vector", vector}});
      configs.push_back(config.Set("held", int{CanHold(p, config)}));
    }
    return configs;
  }

  Shape Tile(const Config& c) const override {
    return {c["lanes"] * c["vector"], c["grid"] * kBlock};
  }

  Recipe RecipeFor(const Problem& problem, const Config& c,
                   const DeviceInfo& device) const override {
    const Softmax& p = SoftmaxOf(problem);
    Recipe recipe = ScalingRecipe(problem, device, c["vector"],
                                  c["held"] ? CeilDiv(p.width, c["grid"]) : kBlock);
    recipe.Define("LANES", c["lanes"]).Define("GRID", c["grid"]).Define("HELD", c["held"]);
    recipe.Append(kColumnsSource);
    recipe.launches = {{"softmax_columns", SoftmaxArguments(problem, recipe),
                        p.outer * CeilDiv(p.inner, c["lanes"] * c["vector"]),
                        c["lanes"] * c["grid"]}};
    return recipe.Pool("softmax_columns", c["lanes"] * c["grid"] * c["vector"] * 8);
  }

 private:
  static constexpr int64_t kBlock = 4;

  static bool CanHold(const Softmax& p, const Config& c) {
    const int64_t floats = CeilDiv(p.width, c["grid"]) * c["vector"];
    return floats <= 64 && floats * c["lanes"] * c["grid"] <= 32768;
  }
};

}  // namespace

std::unique_ptr<Family> MakeColumnsSoftmax() { return std::make_unique<ColumnsSoftmax>(); }

}  // namespace hone::gpu
