// Matmul of a few rows by quantised weights, on tensor cores, at the speed of reading the weights.

#include <algorithm>
#include <bit>

#include "base/status.h"
#include "kernels/matmul/gpu/warp_sums.cl.inc"
#include "kernels/matmul/quantized/gpu/decode_recipe.h"
#include "kernels/matmul/quantized/gpu/qstream_mma.cl.inc"

namespace hone::gpu {
namespace {

class QStreamMmaMatmul : public RecipeFamily {
 public:
  QStreamMmaMatmul() : RecipeFamily("qstream_mma") {}

  absl::string_view variant() const override { return kQuantizedVariant; }

  absl::Status Supports(const Problem& problem, const DeviceInfo& device) const override {
    if (!device.features.contains(kMma)) return Need(false, "it needs NVIDIA's mma instructions");
    HONE_RETURN_IF_ERROR(NeedDecoding(problem));
    return Need(IsFloat(problem.dtype()) && MatmulOf(problem).m <= 16,
                "it runs f16 and bf16 with at most 16 rows");
  }

  Space SpaceFor(const Problem& problem, const DeviceInfo& device) const override {
    const auto tiling_of = [m = MatmulOf(problem).m](const Config& c) { return TileOf(m, c); };
    Space space(name());
    space.Parameter("bn", {32, 64})
        .Parameter("warps", {2, 4, 8, 16, 32})
        .Parameter("unroll", {1, 2, 4, 8})
        .Require("the loads in flight fit the registers",
                 [tiling_of, bits = QuantizedOf(problem).bits](const Config& c) {
                   const Tiling t = tiling_of(c);
                   const int64_t words = (t.m / 2 + t.n * bits / 32) * c["unroll"];
                   return words <= std::min<int64_t>(128, 1024 / c["warps"]);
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
    using Designs = std::vector<std::array<int64_t, 3>>;
    for (const auto& [bn, unroll, held] :
         p.m <= 8 ? Designs{{32, 2, 32}, {32, 4, 24}, {32, 8, 16}, {64, 2, 20}}
                  : Designs{{32, 4, 16}, {32, 2, 24}, {64, 2, 16}, {64, 4, 8}}) {
      const uint64_t room = held * device.compute_units / p.batch / CeilDiv(p.n, bn);
      const uint64_t most = std::clamp<int64_t>(p.k / 32 / unroll, 2, 32);
      const int64_t warps =
          std::bit_floor(std::clamp<uint64_t>(room, 2, std::min<uint64_t>(held, most)));
      const Config config(name(), {{"bn", bn}, {"warps", warps}, {"unroll", unroll}});
      const Tiling tiling = TileOf(p.m, config);
      configs.push_back(
          WithSchedule(config, problem, device, tiling, 1, 2 * tiling.group * unroll));
    }
    return configs;
  }

  Shape Tile(const Config& c) const override {
    return {8, c["bn"], 32 * c["warps"] * c["unroll"] * c["split"]};
  }

  Recipe RecipeFor(const Problem& problem, const Config& c,
                   const DeviceInfo& device) const override {
    const Tiling tiling = TileOf(MatmulOf(problem).m, c);
    Recipe recipe = DecodingProduct(problem, device, c, tiling);
    recipe.Define("UNROLL", c["unroll"]);
    return recipe.Pool("matmul", BoardBytes(tiling))
        .Append(kWarpSumsSource)
        .Append(kQstreamMmaSource);
  }

 private:
  static Tiling TileOf(int64_t rows, const Config& c) {
    return {rows <= 8 ? 8 : 16, c["bn"], 32 * c["unroll"], 32 * c["warps"], /*starts_early=*/true};
  }
  static int64_t BoardBytes(const Tiling& t) { return t.group / 32 * t.m * t.n * 4; }
};

}  // namespace

std::unique_ptr<Family> MakeQStreamMmaMatmul() { return std::make_unique<QStreamMmaMatmul>(); }

}  // namespace hone::gpu
