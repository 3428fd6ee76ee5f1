#include "kernels/matmul/gpu/product_recipe.h"

#include <algorithm>
#include <numeric>

#include "absl/strings/ascii.h"
#include "kernels/matmul/gpu/activation.cl.inc"
#include "kernels/matmul/gpu/product.cl.inc"

namespace hone::gpu {
namespace {

constexpr int64_t kSplits[] = {1, 2, 3, 4, 6, 8, 12, 16, 24, 32};

int64_t TileCount(const Matmul& p, const Tiling& tiling) {
  return p.batch * CeilDiv(p.m, tiling.m) * CeilDiv(p.n, tiling.n);
}

int64_t DepthOfSplit(const Matmul& p, const Tiling& tiling, int64_t split) {
  return RoundUp(CeilDiv(p.k, split), tiling.k);
}

bool CanSplit(const Matmul& p, const DeviceInfo& device, const Tiling& tiling, int64_t split) {
  return split == 1 || ((split - 1) * DepthOfSplit(p, tiling, split) < p.k &&
                        split * p.batch * p.m * p.n * 4 <= kMaxPartialBytes &&
                        split * TileCount(p, tiling) <= 16 * std::max(device.compute_units, 4));
}

std::vector<int64_t> BatchTable(const Matmul& p, const Side& a, const Side& b) {
  std::vector<int64_t> table;
  for (auto dim = p.batch_dims.rbegin(); dim != p.batch_dims.rend(); ++dim) {
    table.insert(table.end(), {dim->size, dim->stride.a * a.matrix_size,
                               dim->stride.b * b.matrix_size, dim->stride.bias});
  }
  table.resize(4 * Matmul::kMaxBatchDims);
  return table;
}

int64_t SettingOr(const Config& config, absl::string_view name, int64_t absent) {
  return config.Find(name) ? config[name] : absent;
}

}  // namespace

Side Side::A(const Problem& problem) {
  const Matmul& p = MatmulOf(problem);
  return {p.m, p.k, !p.transpose_a, SizeOf(problem.dtype()), p.a_matrices, Memory::kInput};
}

// A single column is stored along K either way.
Side Side::B(const Problem& problem) {
  const Matmul& p = MatmulOf(problem);
  const bool along_k = p.transpose_b || p.n == 1;
  return {p.n, p.k, along_k, SizeOf(problem.dtype()), p.b_matrices, Memory(Memory::kInput, 1)};
}

int64_t Side::align() const { return std::gcd(pitch, 16 / element_bytes); }

Recipe StartProduct(const Problem& problem, const DeviceInfo& device) {
  const Matmul& p = MatmulOf(problem);
  const double m = p.m + kOverhang, n = p.n + kOverhang, k = p.k + kOverhang;
  return {p.real, device,
          std::max({m * n, m * k, k * n, static_cast<double>(p.batch) * p.m * p.n})};
}

void AddProduct(const Problem& problem, const DeviceInfo& device, const Config& config,
                const Tiling& tiling, const Side& a, const Side& b, Recipe& recipe) {
  const Matmul& p = MatmulOf(problem);
  const int64_t splits = SettingOr(config, "split", 1);
  const bool sum_last = splits > 1 && config.word("sum") == "last";
  const bool sum_kernel = splits > 1 && !sum_last;
  const int64_t c_align = std::gcd(p.n, 16 / SizeOf(p.real));
  const TensorSpec& result = problem.outputs()[0];
  const int64_t sum_group = std::min<int64_t>(128, device.max_work_group);

  recipe.Define("BM", tiling.m).Define("BN", tiling.n).Define("GROUP", tiling.group);
  recipe.Define("BAND", SettingOr(config, "band", 1)).Define("BATCH_DIMS", p.batch_dims.size());
  recipe.Define("SUM_LAST", sum_last)
      .Define("SUM_KERNEL", sum_kernel)
      .Define("SUM_GROUP", sum_group);
  recipe.Define("A_ALONG_K", a.along_k).Define("B_ALONG_K", b.along_k);
  recipe.Define("A_ALIGN", a.align()).Define("B_ALIGN", b.align()).Define("C_ALIGN", c_align);
  recipe.Define("STARTS_EARLY", tiling.starts_early);
  recipe.Define("FETCH_B_EARLY",
                b.memory.role == Memory::kInput && b.along_k && b.align() * b.element_bytes == 16);
  recipe.Define("HAS_BIAS", p.bias != Matmul::Bias::kNone);
  recipe.Define("HAS_RESIDUAL", p.residual.has_value());
  recipe.Define("BIAS_PER_COLUMN", p.bias_column_stride);
  if (!IsFloat(problem.dtype())) recipe.Define("LOWEST_CODE", LowestOf(problem.dtype()));
  if (result.quantization) recipe.Define("RESULT_IS_CODE", 1);
  recipe.Define("ACTIVATION_" + absl::AsciiStrToUpper(p.activation.name()), 1);
  recipe.Append(kActivationSource).Append(kProductSource);

  const size_t bias = problem.spec().IsSet("bias-shape") ? 2 : problem.inputs().size();
  std::vector<Argument> arguments = {{"a", a.memory},
                                     {"b", b.memory},
                                     {"bias", Memory(Memory::kInput, bias)},
                                     {"c", Memory::kOutput},
                                     {"partials", Memory::kPartials},
                                     {"arrivals", Memory::kZeroed},
                                     recipe.Index("m", p.m),
                                     recipe.Index("n", p.n),
                                     recipe.Index("k", p.k),
                                     recipe.Index("a_pitch", a.pitch),
                                     recipe.Index("b_pitch", b.pitch),
                                     recipe.Index("bias_pitch", p.bias_row_stride),
                                     recipe.Index("batches", p.batch),
                                     {"batch", BatchTable(p, a, b)},
                                     {"splits", static_cast<int32_t>(splits)},
                                     recipe.Index("k_each", DepthOfSplit(p, tiling, splits)),
                                     {"alpha", static_cast<float>(p.alpha)},
                                     {"beta", static_cast<float>(p.beta)},
                                     {"activation_a", static_cast<float>(p.activation.a)},
                                     {"activation_b", static_cast<float>(p.activation.b)}};
  if (p.residual) arguments.push_back({"residual", Memory(Memory::kInput, *p.residual)});
  if (const std::optional<Quantization>& out = result.quantization) {
    arguments.push_back({"out_factor", static_cast<float>(1 / out->scale)});
    arguments.push_back({"out_zero", static_cast<float>(out->zero_point)});
  }
  const int64_t tiles = TileCount(p, tiling), results = p.batch * p.m * p.n;
  recipe.launches.push_back({"matmul", arguments, tiles * splits, tiling.group});
  recipe.launches.back().overlaps = tiling.starts_early;
  if (splits > 1) recipe.scratch_bytes[Memory::kPartials] = splits * results * 4;
  if (sum_last) recipe.scratch_bytes[Memory::kZeroed] = tiles * 4;
  if (sum_kernel) {
    const int64_t run = c_align >= 4 && tiling.n % 4 == 0 ? 4 : 1;
    recipe.launches.push_back(
        {"matmul_sum", arguments, CeilDiv(results / run, sum_group), sum_group});
    recipe.launches.back().overlaps = true;
  }
}

void AddSplitRules(const Problem& problem, const DeviceInfo& device, const TilingOf& tiling_of,
                   Space& space) {
  std::vector<Value> sums = {"kernel"};
  if (device.features.contains(kPtx)) sums.emplace_back("last");
  space.Parameter("split", {std::begin(kSplits), std::end(kSplits)})
      .Parameter("sum", std::move(sums))
      .Require("with one split there is nothing to add, and sum is `kernel`",
               [](const Config& c) { return c["split"] > 1 || c.word("sum") == "kernel"; })
      .Require(
          "K is split only into parts that all have work, whose sums fit 32 MiB, and into at "
          "most 16 groups a compute unit",
          [p = MatmulOf(problem), device, tiling_of](const Config& c) {
            return CanSplit(p, device, tiling_of(c), c["split"]);
          });
}

void AddTileRules(const Problem& problem, const DeviceInfo& device, const TilingOf& tiling_of,
                  const Tiling& least, Space& space) {
  const Matmul& p = MatmulOf(problem);
  space.Parameter("band", {1, 8})
      .Require("the items fit the device's work group",
               [tiling_of, most = device.max_work_group](const Config& c) {
                 return tiling_of(c).group <= most;
               })
      .Require("the tile is less than twice the result's size",
               [tiling_of, m = std::max(2 * p.m - 1, least.m),
                n = std::max(2 * p.n - 1, least.n)](const Config& c) {
                 const Tiling tiling = tiling_of(c);
                 return tiling.m <= m && tiling.n <= n;
               })
      .Require("bands need several tiles each way", [tiling_of, m = p.m, n = p.n](const Config& c) {
        const Tiling tiling = tiling_of(c);
        return c["band"] == 1 || (m > tiling.m && n > tiling.n);
      });
}

Config WithSchedule(Config config, const Problem& problem, const DeviceInfo& device,
                    const Tiling& tiling, double groups_a_unit, int64_t least_depth) {
  const Matmul& p = MatmulOf(problem);
  int64_t best = 1;
  for (int64_t split : kSplits) {
    if (CanSplit(p, device, tiling, split) && p.k >= split * least_depth &&
        TileCount(p, tiling) * split <= groups_a_unit * device.compute_units) {
      best = split;
    }
  }
  // One group adds a small tile's splits sooner than a second kernel starts.
  const int64_t partials = best * std::min(p.m, tiling.m) * std::min(p.n, tiling.n);
  const bool last = best > 1 && device.features.contains(kPtx) && partials <= 8192;
  config.Set("band", p.m > 8 * tiling.m && p.n > 8 * tiling.n ? 8 : 1);
  return config.Set("split", best).Set("sum", last ? "last" : "kernel");
}

std::vector<Config> BestCandidates(const Problem& problem, const DeviceInfo& device,
                                   std::vector<Candidate> candidates) {
  constexpr size_t kKept = 6;
  const Matmul& p = MatmulOf(problem);
  // The work of the busiest of a compute unit's four schedulers, which hides latency better the
  // more warps it has. Starting and storing a tile costs about 4 slices of K, and a split 8 more.
  const auto time = [&](const Candidate& c) {
    const int64_t split = c.config["split"], warps = CeilDiv(c.tiling.group, 32);
    const int64_t waves = CeilDiv(TileCount(p, c.tiling) * split, device.compute_units);
    return (CeilDiv(waves * warps, 4) + 0.15) * c.tiling.m * c.tiling.n / warps *
           (DepthOfSplit(p, c.tiling, split) + (split > 1 ? 12 : 4) * c.tiling.k) / c.speed;
  };
  std::ranges::stable_sort(candidates, {}, time);
  std::vector<Config> configs;
  for (Candidate& candidate : candidates) {
    if (configs.size() == kKept || std::ranges::count(configs, candidate.config) > 0) continue;
    configs.push_back(std::move(candidate.config));
  }
  return configs;
}

}  // namespace hone::gpu
