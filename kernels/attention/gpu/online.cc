// Attention in portable OpenCL C, through local memory.

#include "kernels/attention/gpu/attention_recipe.h"
#include "kernels/attention/gpu/online.cl.inc"

namespace hone::gpu {
namespace {

class OnlineAttention : public RecipeFamily {
 public:
  OnlineAttention() : RecipeFamily("online") {}

  absl::Status Supports(const Problem& problem, const DeviceInfo& device) const override {
    return NeedAttention(problem, device);
  }

  Space SpaceFor(const Problem& problem, const DeviceInfo& device) const override {
    const Attention& a = AttentionOf(problem);
    Space space(name());
    space.Parameter("rows", PowersOfTwo(1, 64))
        .Parameter("keys", PowersOfTwo(8, 64))
        .Parameter("held", {1, 2, 4, 8})
        .Parameter("across", {8, 16, 32, 64})
        .Require("items have whole rows and keys, and their sums fit the registers",
                 [depth = a.value_depth](const Config& c) {
                   return c["held"] <= c["rows"] && c["across"] <= c["keys"] &&
                          c["held"] * (CeilDiv(depth, c["across"]) + c["keys"] / c["across"]) <= 96;
                 })
        .Require("a tile has less than twice the rows of a key head",
                 [rows = a.group() * a.queries](const Config& c) {
                   return c["rows"] < 2 * rows || c["rows"] == 1;
                 })
        .Require("the items fit the device's work group, and the tiles its local memory",
                 [a, device](const Config& c) {
                   return TileOf(c).group <= std::min<int64_t>(512, device.max_work_group) &&
                          PoolBytes(a, c) <= device.local_memory_bytes;
                 });
    AddKeySplits(problem, TileOf, space);
    return space;
  }

  std::vector<Config> Suggest(const Problem& problem, const DeviceInfo& device) const override {
    const Attention& a = AttentionOf(problem);
    std::vector<Config> configs;
    for (const auto& [most_rows, keys] : {std::pair{64, 32}, {64, 64}, {32, 32}}) {
      const int64_t rows = std::min<int64_t>(CeilPowerOfTwo(a.group() * a.queries), most_rows);
      Config config(name(), {{"rows", rows},
                             {"keys", keys},
                             {"held", std::clamp<int64_t>(rows / 8, 1, 4)},
                             {"across", rows < 16 ? keys : 16}});
      configs.push_back(config.Set("split", SplitsFor(problem, device, TileOf(config), 4)));
    }
    return configs;
  }

  Shape Tile(const Config& c) const override { return {c["rows"], c["keys"] * c["split"]}; }

  Recipe RecipeFor(const Problem& problem, const Config& c,
                   const DeviceInfo& device) const override {
    Recipe recipe = AttentionRecipe(problem, device, TileOf(c), c["split"]);
    recipe.Define("HELD", c["held"]).Define("ACROSS", c["across"]);
    return recipe.Pool("attend", PoolBytes(AttentionOf(problem), c)).Append(kOnlineSource);
  }

 private:
  static AttentionTile TileOf(const Config& c) {
    return {c["rows"], c["keys"], c["rows"] / c["held"] * c["across"]};
  }

  static int64_t PoolBytes(const Attention& a, const Config& c) {
    const int64_t block_pitch = std::max(a.depth, RoundUp(a.value_depth, c["across"])) | 1;
    return 4 *
           (c["rows"] * ((a.depth | 1) + c["keys"] + 1 + c["across"]) + c["keys"] * block_pitch);
  }
};

}  // namespace

std::unique_ptr<Family> MakeOnlineAttention() { return std::make_unique<OnlineAttention>(); }

}  // namespace hone::gpu
