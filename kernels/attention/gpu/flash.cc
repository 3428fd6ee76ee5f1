// Attention on NVIDIA's tensor cores. In `flash` a group's warps have different queries. In
// `flash_decode` they have the same few, and different keys.

#include "base/status.h"
#include "kernels/attention/gpu/attention_recipe.h"
#include "kernels/attention/gpu/flash.cl.inc"
#include "kernels/attention/gpu/scores.cl.inc"

namespace hone::gpu {
namespace {

class FlashAttention : public RecipeFamily {
 public:
  explicit FlashAttention(bool decodes)
      : RecipeFamily(decodes ? "flash_decode" : "flash"), decodes_(decodes) {}

  absl::Status Supports(const Problem& problem, const DeviceInfo& device) const override {
    HONE_RETURN_IF_ERROR(NeedAttention(problem, device, kMma));
    const Attention& a = AttentionOf(problem);
    return Need(decodes_ == (a.group() * a.queries <= 16),
                "`flash_decode` takes up to 16 queries for each key head, and `flash` takes more");
  }

  Space SpaceFor(const Problem& problem, const DeviceInfo& device) const override {
    const auto tile_of = [decodes = decodes_](const Config& c) { return TileOf(c, decodes); };
    const Attention& a = AttentionOf(problem);
    Space space(name());
    space.Parameter("warps", {2, 4, 8})
        .Parameter("keys", decodes_ ? PowersOfTwo(16, 32) : PowersOfTwo(32, 128))
        .Parameter("stages", {2, 3, 4, 6})
        .Require("a warp's queries, scores and sums fit the registers",
                 [held = a.depth / 4 + a.value_depth / 2](const Config& c) {
                   return held + c["keys"] / 2 <= 208;
                 })
        .Require("the ring fits local memory",
                 [a, tile_of, bytes = device.local_memory_bytes](const Config& c) {
                   return PoolBytes(a, tile_of(c), c["stages"]) <= bytes;
                 });
    AddKeySplits(problem, tile_of, space);
    return space;
  }

  std::vector<Config> Suggest(const Problem& problem, const DeviceInfo& device) const override {
    // Warps, each one's keys, stages, and groups a compute unit.
    using Designs = std::vector<std::array<int, 4>>;
    std::vector<Config> configs;
    for (const auto& [warps, keys, stages, groups] :
         decodes_ ? Designs{{4, 32, 3, 1},
                            {4, 16, 3, 1},
                            {4, 16, 3, 2},
                            {8, 16, 3, 1},
                            {4, 16, 6, 1},
                            {2, 16, 3, 4}}
                  : Designs{{4, 64, 2, 1}, {8, 64, 2, 1}, {4, 32, 3, 2}, {2, 64, 2, 2}}) {
      Config config(name(), {{"warps", warps}, {"keys", keys}, {"stages", stages}});
      configs.push_back(
          config.Set("split", SplitsFor(problem, device, TileOf(config, decodes_), groups)));
    }
    return configs;
  }

  Shape Tile(const Config& c) const override {
    const AttentionTile tile = TileOf(c, decodes_);
    return {tile.rows, tile.keys * c["stages"] * c["split"]};
  }

  Recipe RecipeFor(const Problem& problem, const Config& c,
                   const DeviceInfo& device) const override {
    const AttentionTile tile = TileOf(c, decodes_);
    const absl::string_view type = NameOf(problem.dtype());
    Recipe recipe = AttentionRecipe(problem, device, tile, c["split"]);
    recipe.Define("KEY_WARPS", decodes_ ? c["warps"] : 1).Define("STAGES", c["stages"]);
    recipe.Define("MMA_FORM", absl::StrCat("\"m16n8k16.row.col.f32.", type, ".", type, ".f32\""));
    recipe.Define("FILLS_DEVICE", 8 * recipe.launches[0].groups >= 7 * device.compute_units);
    recipe.Pool("attend", PoolBytes(AttentionOf(problem), tile, c["stages"]));
    return recipe.Append(kScoresSource).Append(kFlashSource);
  }

 private:
  static AttentionTile TileOf(const Config& c, bool decodes) {
    const int64_t warps = c["warps"];
    return {16 * (decodes ? 1 : warps), c["keys"] * (decodes ? warps : 1), 32 * warps};
  }

  // The ring, and afterwards the board.
  static int64_t PoolBytes(const Attention& a, const AttentionTile& tile, int64_t stages) {
    const int64_t columns = RoundUp(a.value_depth, 16);
    return std::max(stages * tile.keys * (2 * (RoundUp(a.depth, 16) + columns) + 32),
                    tile.group / 2 * (columns + 8) * 4);
  }

  const bool decodes_;
};

}  // namespace

std::unique_ptr<Family> MakeFlashAttention() { return std::make_unique<FlashAttention>(false); }
std::unique_ptr<Family> MakeFlashDecodeAttention() {
  return std::make_unique<FlashAttention>(true);
}

}  // namespace hone::gpu
