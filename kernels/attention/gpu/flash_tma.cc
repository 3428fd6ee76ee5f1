// Attention on Hopper's copy engine and warpgroup instructions, by work groups that stay.

#include <map>

#include "base/status.h"
#include "kernels/attention/gpu/attention_recipe.h"
#include "kernels/attention/gpu/flash_tma.cl.inc"
#include "kernels/attention/gpu/scores.cl.inc"
#include "kernels/backends/gpu/hopper.h"

namespace hone::gpu {
namespace {

// What a config comes to, for one problem on one device.
struct FlashLayout {
  FlashLayout(const Attention& a, const DeviceInfo& device, const Config& c)
      : rows(c["rows"]), tiles(CeilDiv(a.queries, rows)) {
    const int64_t panels = CeilDiv(a.depth, 64), value_panels = CeilDiv(a.value_depth, 64);
    const int64_t q_bytes = panels * rows * 128, slab_bytes = rows * 128;
    pool_bytes = q_bytes + c["stages"] * (panels + value_panels) * c["keys"] * 128 + slab_bytes;
    const auto add_if_it_fits = [&](int64_t bytes) {
      const bool fits = pool_bytes + bytes <= device.local_memory_bytes;
      pool_bytes += fits ? bytes : 0;
      return fits;
    };
    slabs = add_if_it_fits((value_panels - 1) * slab_bytes) ? value_panels : 1;
    q_stages = add_if_it_fits(q_bytes) ? 2 : 1;
    pairs = a.causal && a.batch * a.heads * tiles > device.compute_units && tiles > 1;
    items = a.batch * a.heads * (pairs ? CeilDiv(tiles, 2) : tiles);
  }

  int64_t rows, tiles;  // of a head
  int64_t pool_bytes, slabs, q_stages, items;
  bool pairs;
};

TensorMap MapOfHeads(Memory memory, const Shape& sizes, const Attention::Strides& strides,
                     int64_t rows) {
  const auto bytes = [](int64_t stride) { return std::max<int64_t>(2 * stride, 16); };
  return {memory,
          {2 * sizes[3], sizes[2], sizes[1], sizes[0]},
          {1, bytes(strides.row), bytes(strides.head), bytes(strides.batch)},
          {128, rows, 1, 1}};
}

class FlashTmaAttention : public RecipeFamily {
 public:
  FlashTmaAttention() : RecipeFamily("flash_tma") {}

  absl::Status Supports(const Problem& problem, const DeviceInfo& device) const override {
    HONE_RETURN_IF_ERROR(NeedAttention(problem, device, kWgmma));
    return Need(!AttentionOf(problem).repeats, "it takes no stride of 0");
  }

  Space SpaceFor(const Problem& problem, const DeviceInfo& device) const override {
    const Attention& a = AttentionOf(problem);
    return Space(name())
        .Parameter("rows", {64, 128, 192})
        .Parameter("keys", {64, 80, 96, 112, 128, 176, 208})
        .Parameter("stages", {2, 3, 4})
        .Parameter("ordered", {0, 1})
        .Require("only several warpgroups take turns",
                 [](const Config& c) { return c["rows"] > 64 || !c["ordered"]; })
        .Require(
            "the scores, the weights and the sums fit the registers",
            [sums = RoundUp(a.value_depth, 16) / 2, trades = HasClusters(device)](const Config& c) {
              const int64_t registers = c["rows"] == 64    ? 240
                                        : c["rows"] == 128 ? (trades ? 232 : 168)
                                                           : (trades ? 160 : 128);
              return sums + c["keys"] * 3 / 4 + 32 <= registers;
            })
        .Require("the rings fit local memory", [a, device](const Config& c) {
          return FlashLayout(a, device, c).pool_bytes <= device.local_memory_bytes;
        });
  }

  std::vector<Config> Suggest(const Problem& problem, const DeviceInfo& device) const override {
    constexpr size_t kKept = 6;
    const Attention& a = AttentionOf(problem);
    std::multimap<double, Config> ranked;
    SpaceFor(problem, device).ForEach([&](const Config& c) {
      if (c["stages"] == 2 && c["ordered"] == (c["rows"] > 64))
        ranked.emplace(Estimate(a, device, c), c);
      return true;
    });
    std::vector<Config> configs;
    for (auto each = ranked.begin(); each != ranked.end() && configs.size() < kKept; ++each)
      configs.push_back(each->second);
    configs.insert(configs.begin() + 1, Config(configs[0]).Set("ordered", 0));
    return configs;
  }

  Shape Tile(const Config& c) const override { return {c["rows"], c["keys"] * c["stages"]}; }

  Recipe RecipeFor(const Problem& problem, const Config& c,
                   const DeviceInfo& device) const override {
    const Attention& a = AttentionOf(problem);
    const FlashLayout layout(a, device, c);
    const DType dtype = problem.dtype();
    const int64_t rows = c["rows"], keys = c["keys"];
    Recipe recipe = AttentionRecipe(problem, device, {rows, keys, 2 * rows + 128}, 1);
    recipe.Define("STAGES", c["stages"])
        .Define("ORDERED", c["ordered"])
        .Define("PAIRS", layout.pairs);
    recipe.Define("Q_STAGES", layout.q_stages).Define("SLABS", layout.slabs);
    DefineWgmma("SCORE", {keys, dtype, dtype}, recipe);
    DefineWgmma("MIX", {RoundUp(a.value_depth, 16), dtype, dtype, true, true, false}, recipe);
    Launch& launch = recipe.launches[0];
    launch.groups = std::min<int64_t>(layout.items, device.compute_units);
    launch.arguments.push_back({"items", static_cast<int32_t>(layout.items)});

    const std::vector<TensorSpec>& inputs = problem.inputs();
    AddTensorMaps(
        {MapOfHeads({Memory::kInput, 0}, inputs[0].shape, a.q, rows),
         MapOfHeads({Memory::kInput, 1}, inputs[1].shape, a.k, keys),
         MapOfHeads({Memory::kInput, 2}, inputs[2].shape, a.v, keys),
         MapOfHeads(Memory::kOutput, {a.batch, a.heads, a.queries, a.value_depth}, a.y, 16)},
        "attend", device, recipe);
    return recipe.Pool("attend", layout.pool_bytes).Append(kScoresSource).Append(kFlashTmaSource);
  }

 private:
  // The scores of the busiest group, with a share for what each block and each tile cost besides.
  // Long blocks overlap less well.
  static double Estimate(const Attention& a, const DeviceInfo& device, const Config& c) {
    const FlashLayout layout(a, device, c);
    const int64_t rows = c["rows"], keys = c["keys"];
    const auto cost = [&](int64_t tile) {
      const int64_t end = a.EndOfKeys(std::min((tile + 1) * rows, a.queries) - 1, a.keys);
      return (rows + 48.0) * (CeilDiv(end, keys) * (keys + 24) + 96) * (keys > 128 ? 1.06 : 1);
    };
    return CeilDiv(layout.items, device.compute_units) *
           (cost(layout.tiles - 1) + (layout.pairs ? cost(0) : 0));
  }
};

}  // namespace

std::unique_ptr<Family> MakeFlashTmaAttention() { return std::make_unique<FlashTmaAttention>(); }

}  // namespace hone::gpu
