// Matmul in register blocks, tiled through local memory.

#include <algorithm>

#include "kernels/matmul/gpu/product_recipe.h"
#include "kernels/matmul/gpu/tiled.cl.inc"

namespace hone::gpu {
namespace {

Tiling TiledTiling(const Config& c) {
  return {c["tm"] * c["items_m"], c["tn"] * c["items_n"], c["bk"], c["items_m"] * c["items_n"]};
}

int64_t SliceBytes(const Tiling& t) { return 2 * ((t.m + t.n + 8) * t.k + 64) * 4; }

class TiledMatmul : public RecipeFamily {
 public:
  TiledMatmul() : RecipeFamily("tiled") {}

  absl::Status Supports(const Problem&, const DeviceInfo& device) const override {
    return Need(device.max_work_group >= 32 && device.local_memory_bytes >= 16 << 10,
                "it needs work groups of 32 items and 16 KiB of local memory");
  }

  Space SpaceFor(const Problem& problem, const DeviceInfo& device) const override {
    Space space(name());
    space.Parameter("tm", {4, 8, 12, 16})
        .Parameter("tn", {4, 8, 12, 16})
        .Parameter("items_m", {2, 3, 4, 6, 8, 16, 32})
        .Parameter("items_n", PowersOfTwo(4, 64))
        .Parameter("bk", {8, 16, 32})
        .Require("a group has from 32 to 512 items, and at most 128 sums an item and 32,768 in all",
                 [](const Config& c) {
                   const Tiling t = TiledTiling(c);
                   return t.group >= 32 && t.group <= 512 &&
                          t.m * t.n <= std::min<int64_t>(128 * t.group, 32768);
                 })
        .Require("an item fetches at most 48 values a slice",
                 [](const Config& c) {
                   const Tiling t = TiledTiling(c);
                   return (t.m + t.n) * t.k <= 48 * t.group;
                 })
        .Require("two slices fit local memory",
                 [bytes = device.local_memory_bytes](const Config& c) {
                   return SliceBytes(TiledTiling(c)) <= bytes;
                 });
    AddTileRules(problem, device, TiledTiling, {16, 32}, space);
    AddSplitRules(problem, device, TiledTiling, space);
    return space;
  }

  std::vector<Config> Suggest(const Problem& problem, const DeviceInfo& device) const override {
    // tm, tn, items_m, items_n, bk
    constexpr int kDesigns[][5] = {{8, 8, 16, 32, 32}, {16, 8, 16, 16, 16}, {8, 8, 16, 16, 32},
                                   {8, 8, 16, 16, 16}, {8, 4, 16, 16, 32},  {8, 8, 8, 8, 16},
                                   {12, 8, 8, 8, 16},  {8, 12, 8, 16, 16},  {8, 4, 8, 16, 16},
                                   {4, 4, 8, 16, 16},  {12, 4, 4, 32, 16},  {12, 4, 3, 32, 16},
                                   {8, 4, 2, 64, 16},  {4, 4, 4, 16, 16},   {4, 4, 32, 4, 32},
                                   {8, 4, 2, 16, 8},   {8, 8, 8, 4, 8},     {4, 4, 4, 8, 16}};
    std::vector<Candidate> candidates;
    for (const auto& [tm, tn, items_m, items_n, bk] : kDesigns) {
      const Config config(
          name(), {{"tm", tm}, {"tn", tn}, {"items_m", items_m}, {"items_n", items_n}, {"bk", bk}});
      const Tiling tiling = TiledTiling(config);
      if (SliceBytes(tiling) > device.local_memory_bytes || tiling.group > device.max_work_group)
        continue;
      // Reads of local memory, fetches and barriers all compete with the multiplies.
      const double speed =
          1 / (1 + 1.5 * (tm + tn) / (tm * tn) + 10.0 / tiling.m + 10.0 / tiling.n + 2.0 / bk);
      for (const double items_a_unit : {256, 512, 1024}) {
        candidates.push_back(
            {WithSchedule(config, problem, device, tiling, items_a_unit / tiling.group, 96), tiling,
             speed});
      }
    }
    return BestCandidates(problem, device, std::move(candidates));
  }

  Shape Tile(const Config& c) const override {
    const Tiling t = TiledTiling(c);
    return {t.m, t.n, t.k * c["split"]};
  }

  Recipe RecipeFor(const Problem& problem, const Config& c,
                   const DeviceInfo& device) const override {
    Recipe recipe = StartProduct(problem, device);
    recipe.Define("TM", c["tm"]).Define("TN", c["tn"]).Define("BK", c["bk"]);
    recipe.Define("ITEMS_M", c["items_m"]).Define("ITEMS_N", c["items_n"]);
    recipe.Define("K_UNROLL", device.is_gpu ? c["bk"] : 1);
    AddProduct(problem, device, c, TiledTiling(c), Side::A(problem), Side::B(problem), recipe);
    return recipe.Pool("matmul", SliceBytes(TiledTiling(c))).Append(kTiledSource);
  }
};

}  // namespace

std::unique_ptr<Family> MakeTiledMatmul() { return std::make_unique<TiledMatmul>(); }

}  // namespace hone::gpu
