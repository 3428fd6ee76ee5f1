// Matmul on Hopper's copy engine and warpgroup instructions, by work groups that stay.

#include <algorithm>
#include <cmath>
#include <cstdlib>

#include "kernels/backends/gpu/hopper.h"
#include "kernels/matmul/gpu/product_recipe.h"
#include "kernels/matmul/gpu/tma.cl.inc"
#include "kernels/matmul/gpu/tma_epilogue.cl.inc"

namespace hone::gpu {
namespace {

constexpr int64_t kSliceDepth = 64;
constexpr int64_t kTails[] = {1, 2, 3, 4, 6, 8};
constexpr int64_t kRingSizes[] = {2, 3, 4, 5, 6, 7, 8, 12};

bool HasFullBias(const Matmul& p) { return p.bias == Matmul::Bias::kFull; }
bool HasAddend(const Matmul& p) { return HasFullBias(p) || p.residual; }

int64_t TeamOf(const Config& c) {
  return c.word("warpgroups") != "together" ? 1 : c["bm"] == 192 ? 3 : 2;
}

// What a config comes to, for one problem on one device. tma.cl explains the terms.
struct TmaDesign {
  TmaDesign(const Matmul& p, const DeviceInfo& device, const Config& c)
      : bm(c["bm"]),
        bn(c["bn"]),
        team(TeamOf(c)),
        turns(c.word("warpgroups") == "in_turn" ? 2 : 1),
        cluster_m(HasClusters(device) && c.word("cluster") == "down" ? 2 : 1),
        cluster_n(HasClusters(device) && c.word("cluster") == "across" ? 2 : 1),
        // A multiply reads 64 rows of the ring, whatever they hold.
        a_lines(p.m < 64 && !p.transpose_a ? CeilPowerOfTwo(std::max<int64_t>(p.m, 16)) : bm),
        b_lines(p.transpose_b || p.n == 1 ? bn : RoundUp(bn, 64)),
        chunk(std::min<int64_t>(bn & -bn, 64)),
        slabs(bm / 64 / team * (bn / chunk)),
        down(CeilDiv(p.m, bm * cluster_m)),
        tiles(p.batch * down * CeilDiv(p.n, bn * cluster_n)),
        wave(std::max<int64_t>(1, device.compute_units / cluster())),
        ring_bytes(c["stages"] * 128 * (a_lines + b_lines)) {
    const int64_t chunks = slabs;
    while (!HasAddend(p) && slabs > 1 &&
           (pool_bytes() > device.local_memory_bytes || chunks % slabs != 0)) {
      --slabs;
    }
  }

  int64_t cluster() const { return cluster_m * cluster_n; }
  int64_t pool_bytes() const {
    return ring_bytes + std::max<int64_t>(4 * team * turns * slabs * 32 * chunk, 8192);
  }
  int64_t leftover() const { return tiles % wave; }

  int64_t bm, bn, team, turns, cluster_m, cluster_n;
  int64_t a_lines, b_lines;
  int64_t chunk, slabs;
  int64_t down, tiles, wave;  // in clusters
  int64_t ring_bytes;
};

// In cycles, fitted to an H200.
double Estimate(const Matmul& p, const TmaDesign& d, int64_t stages, int64_t tail) {
  const auto results = static_cast<double>(d.bm * d.bn);
  const auto slices = static_cast<double>(CeilDiv(p.k, kSliceDepth));
  const double multiplying = results / 32 * (1 + 24.0 / d.bm + 24.0 / d.bn);
  const double loading = 128.0 * (d.a_lines / d.cluster_n + d.b_lines / d.cluster_m) / 40;
  const double slice = std::max({multiplying, loading, 1500.0 / stages});
  const double storing = results / d.team * (p.activation.kind == Activation::kIdentity ? 0.06 : 0.12);
  const double last = d.leftover() == 0 ? 0
                      : tail == 1       ? slices * slice
                                        : slices * slice / tail + 2000 + results * (tail + 1) / 12;
  const auto whole = static_cast<double>(d.tiles / d.wave);
  return whole * slices * slice + last + storing * (d.turns > 1 ? 1 : CeilDiv(d.tiles, d.wave));
}

TensorMap SliceMap(const Side& side, int64_t lines, int64_t sharers) {
  const int64_t rows = side.along_k ? side.extent : side.depth, pitch = 2 * side.pitch;
  return {side.memory,
          {2 * side.length(), rows, side.matrices, 1},
          {1, pitch, rows * pitch, rows * pitch},
          {128, (side.along_k ? lines : kSliceDepth) / sharers, 1, 1}};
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
    const Matmul& p = MatmulOf(problem);
    std::vector<Value> widths, clusters = {"none"};
    for (int width = 16; width <= 256; width += 16) widths.emplace_back(width);
    if (HasClusters(device)) clusters.insert(clusters.end(), {"down", "across"});
    Space space(name());
    space.Parameter("bm", {64, 128, 192, 256})
        .Parameter("bn", std::move(widths))
        .Parameter("warpgroups", {"one", "together", "in_turn"})
        .Parameter("cluster", std::move(clusters))
        .Parameter("stages", {std::begin(kRingSizes), std::end(kRingSizes)})
        .Parameter("tail", {std::begin(kTails), std::end(kTails)})
        .Require("a warpgroup has a multiple of 64 rows, and its sums fit the registers",
                 [trades = HasClusters(device)](const Config& c) {
                   const int64_t rows = c["bm"] / TeamOf(c);
                   const int64_t sums = c.word("warpgroups") == "one" ? 192
                                        : TeamOf(c) == 3              ? (trades ? 128 : 96)
                                                                      : (trades ? 192 : 128);
                   return rows % 64 == 0 && rows * c["bn"] <= 128 * sums;
                 },
                 3)
        .Require("a tile is less than twice the result's size",
                 [p](const Config& c) {
                   return (c["bm"] == 64 || c["bm"] < 2 * p.m) && (c["bn"] == 16 || c["bn"] < 2 * p.n);
                 },
                 3)
        .Require("both groups of a cluster, and both warpgroups that take turns, have a tile",
                 [p, device](const Config& c) {
                   const TmaDesign d(p, device, c);
                   return (d.cluster_m == 1 || p.m > d.bm) && (d.cluster_n == 1 || p.n > d.bn) &&
                          (d.turns == 1 || d.tiles > d.wave);
                 })
        .Require("the ring and the slabs fit local memory",
                 [p, device](const Config& c) {
                   return TmaDesign(p, device, c).pool_bytes() <= device.local_memory_bytes;
                 })
        .Require("the parts of the last tiles all have work, and fit one wave",
                 [p, device](const Config& c) {
                   const TmaDesign d(p, device, c);
                   return c["tail"] == 1 || (d.leftover() > 0 && d.leftover() * c["tail"] <= d.wave &&
                                             c["tail"] * kSliceDepth <= p.k);
                 });
    return space;
  }

  std::vector<Config> Suggest(const Problem& problem, const DeviceInfo& device) const override {
    constexpr size_t kKept = 10;
    const Matmul& p = MatmulOf(problem);
    // Each design with its longest ring, which is the last to be listed, and its best tail.
    std::map<std::array<int64_t, 5>, std::pair<double, Config>> best;
    SpaceFor(problem, device).ForEach([&](const Config& c) {
      const TmaDesign d(p, device, c);
      const double time = Estimate(p, d, c["stages"], c["tail"]);
      const auto [kept, is_new] =
          best.try_emplace({d.bm, d.bn, d.team - d.turns, d.cluster_m, d.cluster_n}, time, c);
      if (time <= kept->second.first) kept->second = {time, c};
      return true;
    });
    std::multimap<double, Config> ranked;
    for (auto& [design, entry] : best) ranked.insert(std::move(entry));
    std::vector<Config> configs;
    for (auto& [time, config] : ranked) {
      if (configs.size() < kKept) configs.push_back(std::move(config));
    }
    return configs;
  }

  Shape Tile(const Config& c) const override {
    return {c["bm"], c["bn"], kSliceDepth * c["stages"] * c["tail"]};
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
    recipe.Define("CHUNK", d.chunk).Define("SLABS", d.slabs).Define("FULL_BIAS", HasFullBias(p));
    recipe.Define("EARLY_SLICES", "STAGES");
    DefineWgmma("MULTIPLY", {d.bn, p.real, p.real, false, a.along_k, b.along_k}, recipe);
    AddProduct(problem, device, c, {d.bm, d.bn, kSliceDepth, 128 * (d.team * d.turns + 1)}, a, b,
               recipe);

    const int64_t cut = c["tail"] > 1 ? d.leftover() : 0, items = d.tiles + cut * (c["tail"] - 1);
    // A wave that covers a square reads the least.
    const int64_t band = getenv("XB") ? atoi(getenv("XB")) : std::lround(std::sqrt(1.0 * d.wave * d.bn * d.cluster_n / d.bm / d.cluster_m));
    Launch& launch = recipe.launches.back();
    launch.groups = std::min(items, d.wave) * d.cluster();
    launch.arguments.insert(
        launch.arguments.end(),
        {{"items", static_cast<int32_t>(items)},
         {"whole", static_cast<int32_t>(d.tiles - cut)},
         {"band", static_cast<int32_t>(CeilDiv(d.down, CeilDiv(d.down, std::max<int64_t>(band, 1))))}});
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
