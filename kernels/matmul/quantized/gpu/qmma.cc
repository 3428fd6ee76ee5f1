// Matmul by quantised weights on NVIDIA's tensor cores.

#include <algorithm>

#include "kernels/matmul/quantized/gpu/decode_recipe.h"
#include "kernels/matmul/quantized/gpu/qmma.cl.inc"
#include "kernels/matmul/quantized/gpu/qmma_ptx.cl.inc"

namespace hone::gpu {
namespace {

class QMmaMatmul : public RecipeFamily {
 public:
  QMmaMatmul() : RecipeFamily("qmma") {}

  absl::string_view variant() const override { return kQuantizedVariant; }

  absl::Status Supports(const Problem& problem, const DeviceInfo& device) const override {
    if (!device.features.contains(kMma)) return Need(false, "it needs NVIDIA's mma instructions");
    return NeedDecoding(problem);
  }

  Space SpaceFor(const Problem& problem, const DeviceInfo& device) const override {
    Space space(name());
    space.Parameter("bm", PowersOfTwo(8, 128))
        .Parameter("wn", {32, 64})
        .Parameter("warps_n", PowersOfTwo(1, 8))
        .Parameter("warps_k", PowersOfTwo(1, 8))
        .Parameter("bk", PowersOfTwo(64, 512))
        .Parameter("stages", {2, 3, 4, 6})
        .Require("a warp's sums fit the registers, and a group has 2 to 8 warps",
                 [](const Config& c) {
                   const int64_t group = TileOf(c).group;
                   return c["bm"] * c["wn"] <= 4096 && group >= 64 && group <= 256;
                 })
        .Require("a slice is at least 128 bytes of a row of A, and each warp has 64 to 256 of them",
                 [size = SizeOf(problem.dtype())](const Config& c) {
                   const int64_t bytes = c["bk"] * size, each = bytes / c["warps_k"];
                   return bytes >= 128 && each >= 64 && each <= 256;
                 })
        .Require("the ring fits local memory",
                 [problem, bytes = device.local_memory_bytes](const Config& c) {
                   return PoolBytes(problem, c) <= bytes;
                 });
    AddTileRules(problem, device, TileOf, {8, 64}, space);
    AddQuantizedSplitRules(problem, device, TileOf, space);
    return space;
  }

  std::vector<Config> Suggest(const Problem& problem, const DeviceInfo& device) const override {
    const int64_t rows = std::clamp<int64_t>(CeilPowerOfTwo(MatmulOf(problem).m), 8, 128);
    // wn, warps_n, warps_k, and the bytes of a row in a slice. Few rows want many small tiles.
    using Designs = std::vector<std::array<int64_t, 4>>;
    std::vector<Config> configs;
    for (const auto& [wn, warps_n, warps_k, bytes] :
         rows <= 16 ? Designs{{32, 1, 4, 512}, {32, 2, 4, 512}, {32, 4, 1, 256}, {64, 1, 4, 512}}
                    : Designs{{32, 4, 1, 128}, {32, 8, 1, 128}, {64, 4, 1, 128}, {64, 2, 2, 256}}) {
      const Config config(name(), {{"bm", std::min(rows, 4096 / wn)},
                                   {"wn", wn},
                                   {"warps_n", warps_n},
                                   {"warps_k", warps_k},
                                   {"bk", bytes / SizeOf(problem.dtype())},
                                   {"stages", 4}});
      configs.push_back(
          WithSchedule(config, problem, device, TileOf(config), rows <= 16 ? 4 : 2, 512));
    }
    return configs;
  }

  Shape Tile(const Config& c) const override {
    return {c["bm"], TileOf(c).n, c["bk"] * c["stages"] * c["split"]};
  }

  Recipe RecipeFor(const Problem& problem, const Config& c,
                   const DeviceInfo& device) const override {
    Recipe recipe = DecodingProduct(problem, device, c, TileOf(c));
    recipe.Define("WN", c["wn"]).Define("WARPS_K", c["warps_k"]).Define("STAGES", c["stages"]);
    return recipe.Pool("matmul", PoolBytes(problem, c)).Append(kQmmaPtxSource).Append(kQmmaSource);
  }

 private:
  static Tiling TileOf(const Config& c) {
    return {c["bm"], c["wn"] * c["warps_n"], c["bk"], 32 * c["warps_n"] * c["warps_k"]};
  }

  // The ring, and afterwards eight sums for each item.
  static int64_t PoolBytes(const Problem& problem, const Config& c) {
    const Tiling t = TileOf(c);
    const int64_t panel = 2 * t.k * QuantizedOf(problem).bits + 48 * GroupsOfSlice(problem, t.k);
    const int64_t stage = t.m * (t.k * SizeOf(problem.dtype()) + 64) + t.n / kPanelWidth * panel;
    return std::max(c["stages"] * stage, 32 * t.group);
  }
};

}  // namespace

std::unique_ptr<Family> MakeQMmaMatmul() { return std::make_unique<QMmaMatmul>(); }

}  // namespace hone::gpu
