// Matmul of a few rows by a layer's weights, on tensor cores, at the speed of reading the weights.

#include <algorithm>
#include <bit>

#include "kernels/matmul/gpu/product_recipe.h"
#include "kernels/matmul/gpu/stream_mma.cl.inc"
#include "kernels/matmul/gpu/warp_sums.cl.inc"

namespace hone::gpu {
namespace {

class StreamMmaMatmul : public RecipeFamily {
 public:
  StreamMmaMatmul() : RecipeFamily("stream_mma") {}

  absl::Status Supports(const Problem& problem, const DeviceInfo& device) const override {
    if (!device.features.contains(kMma)) return Need(false, "it needs NVIDIA's mma instructions");
    const Side a = Side::A(problem), b = Side::B(problem);
    return Need(a.element_bytes == 2 && a.extent <= 16 && a.along_k && b.along_k && a.depth > 0 &&
                    a.depth % 8 == 0,
                "it runs f16 and bf16 with at most 16 rows, --transpose-b, and K a multiple of 8");
  }

  Space SpaceFor(const Problem& problem, const DeviceInfo& device) const override {
    const auto tiling_of = [m = MatmulOf(problem).m](const Config& c) { return TileOf(m, c); };
    Space space(name());
    space.Parameter("bn", {16, 32, 64})
        .Parameter("warps", {2, 4, 8, 16})
        .Parameter("unroll", {1, 2, 4, 8})
        .Require("the loads in flight fit the registers",
                 [tiling_of](const Config& c) {
                   const Tiling t = tiling_of(c);
                   return (t.m + t.n) / 2 * c["unroll"] <= (c["warps"] < 16 ? 128 : 64);
                 })
        .Require("the warps' sums fit local memory",
                 [tiling_of, bytes = device.local_memory_bytes](const Config& c) {
                   return BoardBytes(tiling_of(c)) <= bytes;
                 });
    AddSplitRules(problem, device, tiling_of, space);
    return space;
  }

  std::vector<Config> Suggest(const Problem& problem, const DeviceInfo& device) const override {
    const Matmul& p = MatmulOf(problem);
    std::vector<Config> configs;
    // Each design has as many warps as a compute unit holds of it, so that all run at once.
    constexpr int kDesigns[][3] = {{16, 4, 24}, {16, 8, 14}, {32, 4, 14}, {32, 2, 24}};
    for (const auto& [bn, unroll, held] : kDesigns) {
      const uint64_t room = int64_t{held} * device.compute_units / p.batch / CeilDiv(p.n, bn);
      const int64_t warps = std::bit_floor(std::clamp<uint64_t>(room, 2, 16));
      const Config config(name(), {{"bn", bn}, {"warps", warps}, {"unroll", unroll}});
      const Tiling tiling = TileOf(p.m, config);
      configs.push_back(WithSchedule(config, problem, device, tiling, 1, tiling.group * unroll));
    }
    // Wide tiles are better once there are enough to go round.
    const double waves = 1.0 * p.batch * CeilDiv(p.n, 32) / device.compute_units;
    if (waves > 0.75) std::swap(configs[0], configs[waves > 1.5 ? 2 : 3]);
    return configs;
  }

  Shape Tile(const Config& c) const override {
    return {8, c["bn"], 32 * c["warps"] * c["unroll"] * c["split"]};
  }

  Recipe RecipeFor(const Problem& problem, const Config& c,
                   const DeviceInfo& device) const override {
    const Tiling tiling = TileOf(MatmulOf(problem).m, c);
    const absl::string_view type = NameOf(problem.dtype());
    Recipe recipe = StartProduct(problem, device);
    recipe.Define("UNROLL", c["unroll"]);
    recipe.Define("MMA_FORM", absl::StrCat("\"m16n8k16.row.col.f32.", type, ".", type, ".f32\""));
    AddProduct(problem, device, c, tiling, Side::A(problem), Side::B(problem), recipe);
    return recipe.Pool("matmul", BoardBytes(tiling))
        .Append(kWarpSumsSource)
        .Append(kStreamMmaSource);
  }

 private:
  static Tiling TileOf(int64_t rows, const Config& c) {
    return {rows <= 8 ? 8 : 16, c["bn"], 32 * c["unroll"], 32 * c["warps"], /*starts_early=*/true};
  }
  static int64_t BoardBytes(const Tiling& t) { return t.group / 32 * t.m * t.n * 4; }
};

}  // namespace

std::unique_ptr<Family> MakeStreamMmaMatmul() { return std::make_unique<StreamMmaMatmul>(); }

}  // namespace hone::gpu
