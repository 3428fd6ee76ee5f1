// What attention's families share on the host: the counterpart of attention.cl.

#ifndef HONE_KERNELS_ATTENTION_GPU_ATTENTION_RECIPE_H_
#define HONE_KERNELS_ATTENTION_GPU_ATTENTION_RECIPE_H_

#include <functional>

#include "kernels/attention/attention.h"
#include "kernels/backends/gpu/recipe_family.h"

namespace hone::gpu {

// What one work group takes at a time.
struct AttentionTile {
  int64_t rows = 1, keys = 1, group = 1;
};

// The tiles, where a key head's rows are the queries of all the heads that share it.
inline int64_t TilesOfRows(const Attention& a, int64_t rows) {
  return a.batch * a.key_heads * CeilDiv(a.group() * a.queries, rows);
}

// For Supports. With a `feature`, the problem must suit tensor cores.
absl::Status NeedAttention(const Problem& problem, const DeviceInfo& device,
                           const char* feature = nullptr);

// Adds the parameter split, and its rule.
void AddKeySplits(const Problem& problem,
                  const std::function<AttentionTile(const Config&)>& tile_of, Space& space);

// The most splits that give no more than that many groups a compute unit.
int64_t SplitsFor(const Problem& problem, const DeviceInfo& device, const AttentionTile& tile,
                  int64_t groups_a_unit);

// A whole recipe but for the source of its kernel, which is attend(ATTENTION_PARAMETERS). It has a
// group for each split of each of the TilesOfRows.
Recipe AttentionRecipe(const Problem& problem, const DeviceInfo& device, const AttentionTile& tile,
                       int64_t splits);

}  // namespace hone::gpu

#endif  // HONE_KERNELS_ATTENTION_GPU_ATTENTION_RECIPE_H_
