// Matmul on Hopper's copy engine and warpgroup instructions, by work groups that stay.

#include <algorithm>

#include "kernels/backends/gpu/hopper.h"
#include "kernels/matmul/gpu/product_recipe.h"
#include "kernels/matmul/gpu/tma.cl.inc"
#include "kernels/matmul/gpu/tma_design.h"
#include "kernels/matmul/gpu/tma_epilogue.cl.inc"

namespace hone::gpu {
namespace {

TensorMap SliceMap(const Side& side, int64_t lines, int64_t sharers) {
  const int64_t rows = side.along_k ? side.extent : side.depth, pitch = 2 * side.pitch;
  return {side.memory,
          {2 * side.length(), rows, side.matrices, 1},
          {1, pitch, rows * pitch, rows * pitch},
          {128, (side.along_k ? lines : kTmaDepth) / sharers, 1, 1}};
}

TensorMap SlabMap(const Problem& problem, Memory memory, int64_t chunk) {
  const Matmul& p = MatmulOf(problem);
  const int64_t matrix = 2 * p.m * p.n;
  const auto& tensors = memory.role == Memory::kInput ? problem.inputs() : problem.outputs();
  return {memory,
          {2 * p.n, p.m, tensors[memory.index].bytes() / matrix, 1},
          {1, 2 * p.n, matrix, matrix},
          {2 * chunk, 16, 1, 1}};
}

class TmaMatmul : public RecipeFamily {
 public:
  TmaMatmul() : RecipeFamily("tma") {}

  absl::Status Supports(const Problem& problem, const DeviceInfo& device) const override {
    const Matmul& p = MatmulOf(problem);
    if (!device.features.contains(kWgmma)) return Need(false, "it needs NVIDIA's Hopper");
    if (SizeOf(problem.dtype()) != 2 || Side::A(problem).align() < 8 ||
        Side::B(problem).align() < 8 || std::min({p.m, p.n, p.k, p.batch}) == 0 ||
        std::max({p.m, p.n, p.k, p.batch}) >= kMostMapped / 2) {
      return Need(false, "it takes f16 and bf16, stored in rows of a multiple of 8 elements");
    }
    return Need(!HasAddend(p) || (p.n % 8 == 0 && !(HasFullBias(p) && p.residual)),
                "it takes a residual or a bias of the result's size, with N a multiple of 8");
  }

  Space SpaceFor(const Problem& problem, const DeviceInfo& device) const override {
    const auto rule = [p = MatmulOf(problem), device](bool (TmaDesign::*holds)() const) {
      return [=](const Config& c) { return (TmaDesign(p, device, c).*holds)(); };
    };
    return TmaAxes(device)
        .Require("a warpgroup has a multiple of 64 rows, and its sums fit the registers",
                 rule(&TmaDesign::FitsRegisters))
        .Require(
            "a tile is less than twice the result's size, and both groups of a cluster, and "
            "both warpgroups that take turns, have one",
            rule(&TmaDesign::SuitsResult))
        .Require("the ring and the slabs fit local memory", rule(&TmaDesign::FitsLocalMemory))
        .Require("the parts of the last tiles all have work, and fit one wave",
                 rule(&TmaDesign::CanCutTail));
  }

  std::vector<Config> Suggest(const Problem& problem, const DeviceInfo& device) const override {
    return BestTmaConfigs(MatmulOf(problem), device);
  }

  Shape Tile(const Config& c) const override {
    return {c["bm"], c["bn"], kTmaDepth * c["stages"] * c["tail"]};
  }

  Recipe RecipeFor(const Problem& problem, const Config& c,
                   const DeviceInfo& device) const override {
    const Matmul& p = MatmulOf(problem);
    const TmaDesign d(p, device, c);
    Side a = Side::A(problem), b = Side::B(problem);
    a.matrix_size = b.matrix_size = 1;
    Recipe recipe = StartProduct(problem, device);
    recipe.Define("TEAM", d.team).Define("TURNS", d.turns).Define("TAIL", c["tail"]);
    recipe.Define("CLUSTER_M", d.cluster_m).Define("CLUSTER_N", d.cluster_n);
    recipe.Define("A_LINES", d.a_lines).Define("B_LINES", d.b_lines).Define("STAGES", c["stages"]);
    recipe.Define("CHUNK", d.chunk).Define("SLABS", d.slabs()).Define("FULL_BIAS", HasFullBias(p));
    DefineWgmma("MULTIPLY", {d.bn, p.real, p.real, false, a.along_k, b.along_k}, recipe);
    const int64_t group = 128 * (d.team * d.turns + 1);
    AddProduct(problem, device, c, {d.bm, d.bn, kTmaDepth, group, /*starts_early=*/true}, a, b,
               recipe);

    const int64_t cut = c["tail"] > 1 ? d.leftover() : 0, items = d.tiles + cut * (c["tail"] - 1);
    Launch& launch = recipe.launches.back();
    launch.groups = std::min(items, d.wave) * d.cluster();
    launch.arguments.insert(launch.arguments.end(), {{"items", static_cast<int32_t>(items)},
                                                     {"whole", static_cast<int32_t>(d.tiles - cut)},
                                                     {"band", static_cast<int32_t>(d.band())}});
    if (cut > 0) {
      recipe.scratch_bytes[Memory::kPartials] = cut * d.cluster() * c["tail"] * d.bm * d.bn * 4;
      recipe.scratch_bytes[Memory::kZeroed] = cut * d.cluster() * 4 * d.team * 4;
    }

    std::vector<TensorMap> maps = {SliceMap(a, d.a_lines, d.cluster_n),
                                   SliceMap(b, d.b_lines, d.cluster_m)};
    if (p.n % 8 == 0) maps.push_back(SlabMap(problem, Memory::kOutput, d.chunk));
    if (HasAddend(p))
      maps.push_back(SlabMap(problem, {Memory::kInput, p.residual.value_or(2)}, d.chunk));
    AddTensorMaps(std::move(maps), "matmul", device, recipe);
    return recipe.Pool("matmul", d.pool_bytes()).Append(kTmaEpilogueSource).Append(kTmaSource);
  }
};

}  // namespace

std::unique_ptr<Family> MakeTmaMatmul() { return std::make_unique<TmaMatmul>(); }

}  // namespace hone::gpu
