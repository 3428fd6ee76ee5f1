#include "kernels/matmul/cpu/blocking.h"

#include <algorithm>
#include <map>
#include <set>

#include "kernels/backends/cpu/cpu_family.h"
#include "kernels/backends/cpu/tile_kernels.h"
#include "kernels/matmul/cpu/matmul_plan.h"

namespace hone::cpu {
namespace {

struct TileShape {
  const char* name;
  int rows;
  int vectors;
};

// For 16 registers, then for 32.
constexpr TileShape kTiles[] = {{"8x1", 8, 1},   {"12x1", 12, 1}, {"4x3", 4, 3}, {"6x2", 6, 2},
                                {"12x2", 12, 2}, {"8x3", 8, 3},   {"6x4", 6, 4}};

// In the order of their enums.
constexpr absl::string_view kSplits[] = {"m", "n", "grid", "k", "batch", "shared"};
constexpr absl::string_view kPrefetches[] = {"none", "panel", "a", "b"};

bool CanSplitK(const Matmul& p) { return p.k >= 32 && SplitFloats(p) <= kMaxSplitSums; }

}  // namespace

Blocking Blocking::From(const Config& config) {
  const TileShape& tile = *std::ranges::find(
      kTiles, config.word("tile"), [](const TileShape& t) { return std::string(t.name); });

  return {.isa = IsaOf(config),
          .mr = tile.rows,
          .vectors = tile.vectors,
          .nr = tile.vectors * TileKernelsFor(IsaOf(config)).lanes,
          .nc = config["nc"],
          .kc = config["kc"],
          .threads = static_cast<int>(config["threads"]),
          .split = static_cast<Split>(std::ranges::find(kSplits, config.word("split")) - kSplits),
          .mc = config["mc"],
          .prefetch = static_cast<Prefetch>(
              std::ranges::find(kPrefetches, config.word("prefetch")) - kPrefetches)};
}

void AddTile(Space& space, const Problem& problem, const DeviceInfo& device) {
  std::vector<Value> names;
  std::map<std::string, std::set<std::string>> fitting;
  for (const TileShape& tile : kTiles) {
    for (const Value& isa : IsaChoices(device, problem.dtype() == DType::kBf16)) {
      if (TileKernelsFor(IsaNamed(isa.word)).Find(tile.rows, tile.vectors) == nullptr) continue;
      fitting[isa.word].insert(tile.name);
      if (names.empty() || names.back().word != tile.name) names.emplace_back(tile.name);
    }
  }
  space.Parameter("tile", names)
      .Require("the tile fits the registers of the instruction set", [fitting](const Config& c) {
        return fitting.at(c.word("isa")).contains(c.word("tile"));
      });
}

void AddPrefetch(Space& space, const Problem& problem) {
  const Matmul& p = MatmulOf(problem);
  space.Parameter("prefetch", {"none", "panel", "a", "b"})
      .Require("B is prefetched only where one thread packs or reads several blocks",
               [k = p.k, n = p.n](const Config& c) {
                 return c.word("prefetch") != "b" ||
                        ((k > c["kc"] || n > c["nc"]) && c.word("split") != "shared");
               });
}

void AddSplit(Space& space, const Problem& problem, const DeviceInfo& device, bool offer_shared) {
  const Matmul& p = MatmulOf(problem);
  std::vector<Value> splits = {"m"};
  if (device.compute_units > 1) {
    splits.emplace_back("n");
    if (device.compute_units >= 4) splits.emplace_back("grid");
    if (offer_shared) splits.emplace_back("shared");
    if (CanSplitK(p)) splits.emplace_back("k");
    if (p.batch > 1) splits.emplace_back("batch");
  }
  space.Parameter("threads", ThreadChoices(problem, device))
      .Parameter("split", splits)
      .Require("one thread has split=m",
               [](const Config& c) { return c["threads"] > 1 || c.word("split") == "m"; })
      .Require("a grid has at least four threads",
               [](const Config& c) { return c["threads"] >= 4 || c.word("split") != "grid"; });
}

bool HasLineWideVectors(const DeviceInfo& device) {
  return TileKernelsFor(IsaNamed(device.isas.front())).lanes >= 16;
}

bool HasSlowCaches(const DeviceInfo& device) {
  return device.vendor == "GenuineIntel" && HasLineWideVectors(device);
}

bool HasManyRoomyCores(const DeviceInfo& device) {
  return HasSlowCaches(device) && device.compute_units >= 8 && device.l2_bytes >= 2 << 20;
}

std::vector<Config> WithNarrowVectors(std::vector<Config> guesses, const Matmul& p,
                                      const DeviceInfo& device) {
  if (guesses[0].word("isa") == "avx3" && std::ranges::count(device.isas, "avx2") && p.n < 256 &&
      (p.n - 1) % 16 < 8) {
    guesses.insert(
        guesses.begin() + 1,
        Config(guesses[0]).Set("isa", "avx2").Set("tile", DefaultTile(p, IsaNamed("avx2"))));
  }
  return guesses;
}

std::string DefaultTile(const Matmul& matmul, Isa isa) {
  const TileKernels kernels = TileKernelsFor(isa);
  const int64_t vectors = CeilDiv(matmul.n, kernels.lanes);
  // Cycles for one step along k, with two multiply-adds or two loads a cycle and a latency of four.
  const auto cycles = [](int64_t rows, int64_t width) {
    if (rows == 0 || width == 0) return 0.0;
    return std::max({rows * width / 2.0, (rows + width + 1) / 2.0, 4.0}) + 0.02 * rows + 0.2;
  };
  const TileShape* best = nullptr;
  double least = 0;
  for (const TileShape& tile : kTiles) {
    if (kernels.Find(tile.rows, tile.vectors) == nullptr) continue;
    const auto band = [&](int64_t rows) {
      const int64_t whole = vectors / tile.vectors;
      return whole * cycles(rows, tile.vectors) + cycles(rows, vectors % tile.vectors);
    };
    const int64_t whole = matmul.m / tile.rows;
    // Rows of A that are a multiple of 2 KiB apart crowd into the same sets of the L1 cache.
    const bool crowded = tile.vectors == 1 && tile.rows > 8 && matmul.k % 512 == 0;
    // A tile with few rows reads more of B from the L2 cache.
    const double cost = (crowded ? 1.5 : 1) *
                        (whole * band(tile.rows) + band(matmul.m % tile.rows)) *
                        (tile.rows < 6 && matmul.m > tile.rows ? 1.03 : 1);
    if (best == nullptr || cost <= least) {
      best = &tile;
      least = cost;
    }
  }
  return best->name;
}

std::string DefaultSplit(const Matmul& p, const DeviceInfo& device, int threads) {
  if (threads == 1) return "m";
  if (p.batch % threads == 0 || p.batch >= 8 * threads) return "batch";
  const bool is_deep = p.k >= 256 * threads && CanSplitK(p);
  if (is_deep && p.batch * p.m * p.n <= 1024 * threads) return "k";
  if (HasSlowCaches(device)) {
    // Each thread then reads whole rows of B, or writes whole rows of the result.
    if (is_deep && p.m <= 48 && p.k >= 16 * p.m * threads && !p.transpose_b) return "k";
    if (p.m >= 96 * threads && p.k <= 32) return "m";
    if (p.m >= 48 * threads && p.n * p.k * 4 <= device.l2_bytes / 8) return "m";
  }
  if (HasManyRoomyCores(device) && p.n <= 256 && p.m >= 16 * threads) return "m";
  if (p.n >= 256 * threads || (p.n >= 64 * threads && p.n >= p.m)) return "n";
  if (p.m >= 96 * threads) return "m";
  return threads >= 4 ? "grid" : p.n > p.m ? "n" : "m";
}

}  // namespace hone::cpu
