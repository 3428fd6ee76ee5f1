#include "kernels/matmul/gpu/tma_design.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "kernels/backends/gpu/hopper.h"
#include "kernels/backends/gpu/recipe_family.h"

namespace hone::gpu {
namespace {

constexpr int64_t kTails[] = {1, 2, 3, 4, 6, 8};
constexpr int64_t kRingSizes[] = {2, 3, 4, 5, 6, 7, 8, 12};

Space TileAxes(const DeviceInfo& device) {
  std::vector<Value> widths, clusters = {"none"};
  for (int width = 16; width <= 256; width += 16) widths.emplace_back(width);
  if (HasClusters(device)) clusters.insert(clusters.end(), {"down", "across"});
  return Space("tma")
      .Parameter("bm", {64, 128, 192, 256})
      .Parameter("bn", std::move(widths))
      .Parameter("warpgroups", {"one", "together", "in_turn"})
      .Parameter("cluster", std::move(clusters));
}

// The time of things that overlap, though never perfectly.
double Overlapped(std::initializer_list<double> times) {
  double sum = 0;
  for (const double time : times) sum += time * time * time * time;
  return std::sqrt(std::sqrt(sum));
}

// Gives `design` the longest ring that fits in that many bytes, or else the shortest.
void FitRing(TmaDesign& design, int64_t bytes) {
  for (int i = std::ssize(kRingSizes) - 1; i >= 0; --i) {
    design.stages = kRingSizes[i];
    if (design.pool_bytes() <= bytes) return;
  }
}

}  // namespace

Space TmaAxes(const DeviceInfo& device) {
  return TileAxes(device)
      .Parameter("stages", {std::begin(kRingSizes), std::end(kRingSizes)})
      .Parameter("tail", {std::begin(kTails), std::end(kTails)});
}

std::vector<Config> BestTmaConfigs(const Matmul& p, const DeviceInfo& device) {
  constexpr size_t kKept = 8;
  std::multimap<double, Config> ranked;
  TileAxes(device).ForEach([&](Config config) {
    TmaDesign d(p, device, config.Set("stages", 2).Set("tail", 1));
    if (!d.FitsRegisters() || !d.SuitsResult() || !d.FitsLocalMemory()) return true;
    FitRing(d, device.local_memory_bytes);
    std::pair<double, int64_t> best = {HUGE_VAL, 1};
    for (const int64_t tail : kTails) {
      d.tail = tail;
      if (d.CanCutTail()) best = std::min(best, {d.EstimatedCycles(), tail});
    }
    ranked.emplace(best.first, config.Set("stages", d.stages).Set("tail", best.second));
    return true;
  });
  std::vector<Config> configs;
  for (auto each = ranked.begin(); each != ranked.end() && configs.size() < kKept; ++each)
    configs.push_back(each->second);
  // A shorter ring leaves room for more slabs, or for the next kernel to start.
  configs.insert(
      configs.begin() + std::min<size_t>(2, configs.size()),
      Config(configs[0]).Set("stages", std::max<int64_t>(2, configs[0]["stages"] * 2 / 3)));
  return configs;
}

TmaDesign::TmaDesign(const Matmul& p, const DeviceInfo& device, const Config& c)
    : p(p),
      device(device),
      bm(c["bm"]),
      bn(c["bn"]),
      team(c.word("warpgroups") != "together" ? 1
           : bm == 192                        ? 3
                                              : 2),
      turns(c.word("warpgroups") == "in_turn" ? 2 : 1),
      cluster_m(HasClusters(device) && c.word("cluster") == "down" ? 2 : 1),
      cluster_n(HasClusters(device) && c.word("cluster") == "across" ? 2 : 1),
      stages(c["stages"]),
      tail(c["tail"]),
      // A multiply reads 64 rows of the ring, whatever they hold.
      a_lines(p.m < 64 && !p.transpose_a ? CeilPowerOfTwo(std::max<int64_t>(p.m, 16)) : bm),
      b_lines(p.transpose_b || p.n == 1 ? bn : RoundUp(bn, 64)),
      chunk(std::min<int64_t>(bn & -bn, 64)),
      down(CeilDiv(p.m, bm * cluster_m)),
      across(CeilDiv(p.n, bn * cluster_n)),
      tiles(p.batch * down * across),
      wave(std::max<int64_t>(1, device.compute_units / cluster())) {}

bool TmaDesign::FitsRegisters() const {
  const int64_t most_sums = team == 3 ? 96 : team * turns == 1 || HasClusters(device) ? 192 : 128;
  return bm % (64 * team) == 0 && bm * bn <= 128 * team * most_sums;
}

bool TmaDesign::SuitsResult() const {
  return (bm == 64 || bm < 2 * p.m) && (bn == 16 || bn < 2 * p.n) && (cluster_m == 1 || p.m > bm) &&
         (cluster_n == 1 || p.n > bn) && (turns == 1 || tiles > wave);
}

bool TmaDesign::CanCutTail() const {
  return tail == 1 || (leftover() > 0 && leftover() * tail <= wave && tail * kTmaDepth <= p.k);
}

// The multiplies may read 8 KiB past the ring.
int64_t TmaDesign::PoolBytes(int64_t slab_count) const {
  return stages * 128 * (a_lines + b_lines) +
         std::max<int64_t>(4 * team * turns * slab_count * 32 * chunk, 8192);
}

int64_t TmaDesign::slabs() const {
  const int64_t chunks = bm / 64 / team * (bn / chunk);
  int64_t count = chunks;
  while (!HasAddend(p) && count > 1 &&
         (chunks % count != 0 || PoolBytes(count) > device.local_memory_bytes)) {
    --count;
  }
  return count;
}

// A wave that covers a square reads the least.
int64_t TmaDesign::band() const {
  const double rows = bm * cluster_m, columns = bn * cluster_n;
  const int64_t length = cluster_m > 1 ? across : down;
  const double wish = std::sqrt(wave * (cluster_m > 1 ? rows / columns : columns / rows));
  return CeilDiv(length, std::max<int64_t>(1, std::lround(length / wish)));
}

// The constants are fitted to an H100's times.
double TmaDesign::EstimatedCycles() const {
  const auto results = static_cast<double>(bm * bn);
  // A row of 128 bytes that straddles two cache lines costs both.
  const auto lines = [](int64_t count, int64_t length) {
    return count * (length % 64 ? 4.1 : 1.8);
  };
  const double loading = lines(a_lines / cluster_n, p.transpose_a ? p.m : p.k) +
                         lines(b_lines / cluster_m, p.transpose_b ? p.k : p.n);
  const double multiplying = results / 32 * (1 + 5.0 / bm + 8.5 / bn) + (team == 2 ? 0 : 25);
  const double tile =
      CeilDiv(p.k, kTmaDepth) * Overlapped({multiplying, loading, 1400.0 / (stages - 1)});
  const double adding = tail > 1 ? 200 + 0.13 * std::min(p.m, bm) * bn * (tail + 1) : 0;
  const int64_t whole_waves = tiles / wave, waves = CeilDiv(tiles, wave);
  const double computing = whole_waves * tile + (waves > whole_waves ? tile / tail + adding : 0);
  const double storing = 0.15 * results / team * (1 + 20.0 / chunk);
  const double busy =
      turns > 1 ? std::max(computing, storing * waves / 2) + storing : computing + storing * waves;
  const double reading = 2.0 * p.batch * ((p.m + p.n) * p.k + p.m * p.n) / 1750;
  return Overlapped({busy, reading}) + (cluster() > 1 ? 900 : 0);
}

}  // namespace hone::gpu
