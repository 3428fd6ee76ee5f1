// Matmul by quantised weights on Hopper's copy engine and warpgroup instructions.

#include <algorithm>

#include "base/status.h"
#include "kernels/backends/gpu/hopper.h"
#include "kernels/matmul/quantized/gpu/decode_recipe.h"
#include "kernels/matmul/quantized/gpu/qwgmma.cl.inc"

namespace hone::gpu {
namespace {

class QWgmmaMatmul : public RecipeFamily {
 public:
  QWgmmaMatmul() : RecipeFamily("qwgmma") {}

  absl::string_view variant() const override { return kQuantizedVariant; }

  absl::Status Supports(const Problem& problem, const DeviceInfo& device) const override {
    if (!device.features.contains(kWgmma)) return Need(false, "it needs NVIDIA's Hopper");
    HONE_RETURN_IF_ERROR(NeedDecoding(problem));
    const Matmul& p = MatmulOf(problem);
    const Quantized& q = *p.quantized;
    HONE_RETURN_IF_ERROR(
        Need(std::max({p.batch * p.m, p.n, 2 * p.k}) < kMostMapped, "it takes sizes below 2^29"));
    return Need(!q.a || (q.bits == 8 && q.is_signed && !q.zeros),
                "with an integer A it takes signed codes of 8 bits, with no zeros");
  }

  Space SpaceFor(const Problem& problem, const DeviceInfo& device) const override {
    Space space(name());
    space.Parameter("bm", {8, 16, 32, 48, 64, 96, 128, 176})
        .Parameter("warpgroups", {1, 2, 4})
        .Parameter("bk", {64, 128, 256})
        .Parameter("stages", {2, 3, 4, 6, 8})
        .Require("the sums fit the registers",
                 [](const Config& c) { return c["bm"] <= 64 || c["warpgroups"] < 4; })
        .Require("a slice is at least 128 bytes of a row of A, and has at most 8 groups",
                 [problem](const Config& c) {
                   return c["bk"] * SizeOf(problem.dtype()) >= 128 &&
                          GroupsOfSlice(problem, c["bk"]) <= 8;
                 })
        .Require("the ring fits local memory",
                 [problem, bytes = device.local_memory_bytes](const Config& c) {
                   return RingBytes(problem, c) <= bytes;
                 });
    AddTileRules(problem, device, TileOf, {8, 128}, space);
    AddQuantizedSplitRules(problem, device, TileOf, space);
    return space;
  }

  std::vector<Config> Suggest(const Problem& problem, const DeviceInfo& device) const override {
    const int64_t rows = std::clamp<int64_t>(CeilPowerOfTwo(MatmulOf(problem).m), 8, 128);
    // bm, warpgroups, and groups a compute unit
    const int64_t designs[][3] = {{rows, 2, rows <= 32 ? 2 : 1},
                                  {rows, 1, rows <= 32 ? 4 : 2},
                                  {rows == 128 ? 176 : rows, 2, 1}};
    std::vector<Config> configs;
    for (const auto& [bm, warpgroups, groups] : designs) {
      const Config config(name(), {{"bm", bm},
                                   {"warpgroups", warpgroups},
                                   {"bk", 128},
                                   {"stages", rows == 128 && groups > 1 ? 3 : 4}});
      configs.push_back(WithSchedule(config, problem, device, TileOf(config), groups, 256));
    }
    return configs;
  }

  Shape Tile(const Config& c) const override {
    return {c["bm"], TileOf(c).n, c["bk"] * c["stages"] * c["split"]};
  }

  Recipe RecipeFor(const Problem& problem, const Config& c,
                   const DeviceInfo& device) const override {
    const Matmul& p = MatmulOf(problem);
    const Quantized& q = *p.quantized;
    const Tiling t = TileOf(c);
    const DType dtype = problem.dtype();
    Recipe recipe = DecodingProduct(problem, device, c, t);
    recipe.Define("STAGES", c["stages"]);
    DefineWgmma("MULTIPLY", {t.m, q.a ? DType::kI8 : dtype, dtype, true}, recipe);

    const PanelPlaces places(p);
    const auto matrix = [](Memory memory, int64_t offset, int64_t bytes, int64_t rows,
                           int64_t box_bytes, int64_t box_rows, bool swizzled) {
      return TensorMap{memory,
                       {bytes, rows, 1, 1},
                       {1, bytes, bytes * rows, bytes * rows},
                       {box_bytes, box_rows, 1, 1},
                       swizzled,
                       offset};
    };
    const int64_t panels = t.n / kPanelWidth, groups = GroupsOfSlice(problem, t.k);
    std::vector<TensorMap> maps = {
        matrix(Memory::kInput, 0, p.k * SizeOf(dtype), p.a_matrices * p.m, 128, t.m, true),
        {places.codes,
         {128, q.words / 2, q.panels, 1},
         {1, 128, q.panel_bytes(), q.panel_bytes() * q.panels},
         {128, t.k * q.bits / 64, panels, 1},
         q.a.has_value()}};
    if (!q.a) {
      maps.push_back(matrix(places.scales, places.at.scales, 32 * q.groups, q.panels, 32 * groups,
                            panels, false));
    }
    if (q.zeros) {
      maps.push_back(matrix(places.zeros, places.at.zeros, 16 * q.groups, q.panels, 16 * groups,
                            panels, false));
    }
    AddTensorMaps(std::move(maps), "matmul", device, recipe);
    return recipe.Pool("matmul", RingBytes(problem, c)).Append(kQwgmmaSource);
  }

 private:
  static Tiling TileOf(const Config& c) {
    return {c["bm"], 128 * c["warpgroups"], c["bk"], 128 * c["warpgroups"], /*starts_early=*/true};
  }

  static int64_t RingBytes(const Problem& problem, const Config& c) {
    const Tiling t = TileOf(c);
    const Quantized& q = QuantizedOf(problem);
    const int64_t column = t.k * q.bits / 8 + (q.zeros ? 3 : 2) * GroupsOfSlice(problem, t.k);
    return c["stages"] * RoundUp(t.m * t.k * SizeOf(problem.dtype()) + t.n * column, 1024);
  }
};

}  // namespace

std::unique_ptr<Family> MakeQWgmmaMatmul() { return std::make_unique<QWgmmaMatmul>(); }

}  // namespace hone::gpu
