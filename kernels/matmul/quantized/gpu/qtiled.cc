// Matmul by quantised weights, of every form and on any device.

#include <algorithm>

#include "kernels/matmul/quantized/gpu/qtiled.cl.inc"
#include "kernels/matmul/quantized/gpu/weights_recipe.h"

namespace hone::gpu {
namespace {

class QTiledMatmul : public RecipeFamily {
 public:
  QTiledMatmul() : RecipeFamily("qtiled") {}

  absl::string_view variant() const override { return kQuantizedVariant; }

  Space SpaceFor(const Problem& problem, const DeviceInfo& device) const override {
    Space space(name());
    space.Parameter("rows", PowersOfTwo(1, 8))
        .Parameter("down", PowersOfTwo(1, 16))
        .Parameter("bn", PowersOfTwo(4, 128))
        .Parameter("slices", PowersOfTwo(1, 32))
        .Require("a group has at most 256 items, and on a GPU at least 32",
                 [least = device.is_gpu ? 32 : 1](const Config& c) {
                   return TileOf(c).group >= least && TileOf(c).group <= 256;
                 })
        .Require("each slice of K has work, unless the group would be small",
                 [k = MatmulOf(problem).k](const Config& c) {
                   return TileOf(c).k < 2 * k || TileOf(c).group <= 32;
                 });
    AddTileRules(problem, device, TileOf, {1, 16}, space);
    AddQuantizedSplitRules(problem, device, TileOf, space);
    return space;
  }

  std::vector<Config> Suggest(const Problem& problem, const DeviceInfo& device) const override {
    const int64_t m = MatmulOf(problem).m, rows = std::min<int64_t>(CeilPowerOfTwo(m), 8);
    std::vector<Config> configs;
    for (const int64_t bn : {m > 64 ? 64 : 32, 16, 128}) {
      const int64_t down = std::min<int64_t>(CeilPowerOfTwo(m) / rows, 8);
      const int64_t slices = device.is_gpu ? std::clamp<int64_t>(512 / bn / down, 1, 32) : 1;
      const Config config(name(), {{"rows", rows}, {"down", down}, {"bn", bn}, {"slices", slices}});
      configs.push_back(WithSchedule(config, problem, device, TileOf(config), 8, 64 * slices));
    }
    return configs;
  }

  Shape Tile(const Config& c) const override {
    const Tiling tiling = TileOf(c);
    return {tiling.m, tiling.n, tiling.k * c["split"]};
  }

  Recipe RecipeFor(const Problem& problem, const Config& c,
                   const DeviceInfo& device) const override {
    Recipe recipe = QuantizedProduct(problem, device, c, TileOf(c));
    recipe.Define("ROWS", c["rows"]).Define("SLICES", c["slices"]);
    recipe.Define("DEEP", MatmulOf(problem).k > kMostExactTerms);
    return recipe.Pool("matmul", 4 * TileOf(c).group * 8).Append(kQtiledSource);
  }

 private:
  static Tiling TileOf(const Config& c) {
    return {c["rows"] * c["down"], c["bn"], 16 * c["slices"],
            c["bn"] / 4 * c["down"] * c["slices"]};
  }
};

}  // namespace

std::unique_ptr<Family> MakeQTiledMatmul() { return std::make_unique<QTiledMatmul>(); }

}  // namespace hone::gpu
