#include "kernels/attention/gpu/attention_recipe.h"

#include "base/status.h"
#include "kernels/attention/gpu/attention.cl.inc"

namespace hone::gpu {
namespace {

constexpr int64_t kKeySplits[] = {1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64};

int64_t RowsOf(const Attention& a) { return a.batch * a.heads * a.queries; }

int64_t PartialBytes(const Attention& a, int64_t splits) {
  return RowsOf(a) * splits * (a.value_depth + 2) * 4;
}

bool CanSplitKeys(const Attention& a, const AttentionTile& tile, int64_t splits) {
  return splits == 1 ||
         (splits <= CeilDiv(a.keys, tile.keys) && PartialBytes(a, splits) <= kMaxPartialBytes);
}

}  // namespace

absl::Status NeedAttention(const Problem& problem, const DeviceInfo& device, const char* feature) {
  const Attention& a = AttentionOf(problem);
  if (std::max(RowsOf(a), a.keys) >= 1 << 29)
    return InvalidArgument("it takes under 2^29 queries and keys");
  if (!feature) return absl::OkStatus();
  if (!device.features.contains(feature))
    return InvalidArgument("it needs NVIDIA's ", feature, " instructions");
  if (problem.dtype() != DType::kF32 && a.aligned && a.keys > 0 && !problem.empty())
    return absl::OkStatus();
  return InvalidArgument("it takes f16 and bf16, with depths and strides that are multiples of 8");
}

void AddKeySplits(const Problem& problem,
                  const std::function<AttentionTile(const Config&)>& tile_of, Space& space) {
  space.Parameter("split", {std::begin(kKeySplits), std::end(kKeySplits)})
      .Require("keys are split only into parts that all have work, and whose sums fit 32 MiB",
               [a = AttentionOf(problem), tile_of](const Config& c) {
                 return CanSplitKeys(a, tile_of(c), c["split"]);
               });
}

int64_t SplitsFor(const Problem& problem, const DeviceInfo& device, const AttentionTile& tile,
                  int64_t groups_a_unit) {
  constexpr int64_t kLeastKeys = 128;
  const Attention& a = AttentionOf(problem);
  int64_t best = 1;
  for (const int64_t splits : kKeySplits) {
    if (CanSplitKeys(a, tile, splits) && splits * kLeastKeys <= a.keys && a.keys > 2 * kLeastKeys &&
        splits * TilesOfRows(a, tile.rows) <= groups_a_unit * device.compute_units) {
      best = splits;
    }
  }
  return best;
}

Recipe AttentionRecipe(const Problem& problem, const DeviceInfo& device, const AttentionTile& tile,
                       int64_t splits) {
  const Attention& a = AttentionOf(problem);
  const int64_t merge_group = std::min(CeilPowerOfTwo(a.value_depth), device.max_work_group);
  Recipe recipe(problem.dtype(), device, 0);
  recipe.Define("ROWS", tile.rows).Define("KEYS", tile.keys).Define("GROUP", tile.group);
  recipe.Define("DEPTH", a.depth).Define("VALUE_DEPTH", a.value_depth);
  recipe.Define("SPLITS", splits).Define("MERGE_GROUP", merge_group);
  recipe.Define("CAUSAL", a.causal).Define("HAS_OFFSET", a.offset.has_value());
  recipe.Define("HAS_LENGTHS", a.lengths.has_value()).Define("BOOL_MASK", a.mask_is_bool);
  recipe.Define("FLOAT_MASK", a.mask && !a.mask_is_bool);
  recipe.Define("USUAL_SCALE", a.scale > 1e-9 && a.scale < 1e9).Append(kAttentionSource);

  std::vector<int64_t> sizes = {a.heads, a.group(), a.queries, a.keys, a.offset.value_or(0)};
  for (const auto& [batch, head, row, column] : {a.q, a.k, a.v, a.y, a.mask_strides})
    sizes.insert(sizes.end(), {batch, head, row, column});
  const auto input = [&](std::optional<size_t> index) {
    return Memory(Memory::kInput, index.value_or(problem.inputs().size()));
  };
  const std::vector<Argument> arguments = {{"q", input(0)},
                                           {"k", input(1)},
                                           {"v", input(2)},
                                           {"mask", input(a.mask)},
                                           {"lengths", input(a.lengths)},
                                           {"y", Memory::kOutput},
                                           {"partials", Memory::kPartials},
                                           {"sizes", sizes},
                                           {"scale", static_cast<float>(a.scale)}};
  recipe.launches.push_back({"attend", arguments, TilesOfRows(a, tile.rows) * splits, tile.group});
  if (splits > 1) {
    recipe.launches.push_back({"merge", arguments, RowsOf(a), merge_group});
    recipe.scratch_bytes[Memory::kPartials] = PartialBytes(a, splits);
  }
  for (Launch& launch : recipe.launches) launch.overlaps = true;
  return recipe;
}

}  // namespace hone::gpu
