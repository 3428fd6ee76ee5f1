// What the CPU families have in common: the parameters `isa` and `threads`, and block sizes.

#ifndef HONE_KERNELS_BACKENDS_CPU_CPU_FAMILY_H_
#define HONE_KERNELS_BACKENDS_CPU_CPU_FAMILY_H_

#include <cstdint>
#include <string>
#include <vector>

#include "kernels/backends/cpu/isa.h"
#include "kernels/core/family.h"

namespace hone::cpu {

// The device's instruction sets, best first. avx3_bf16 is among them only if `dot_products`.
std::vector<Value> IsaChoices(const DeviceInfo& device, bool dot_products = false);

inline Isa IsaOf(const Config& config) { return IsaNamed(config.word("isa")); }

// One thread, all of them, and for a problem of this size the counts that may be better than both.
std::vector<Value> ThreadChoices(const Problem& problem, const DeviceInfo& device);

// One of ThreadChoices.
int DefaultThreads(const Problem& problem, const DeviceInfo& device);

// Whether the operands will not all stay in the last cache, which other data share.
inline bool ExceedsCache(const Problem& problem, const DeviceInfo& device) {
  return problem.bytes_moved() > device.last_level_cache_bytes * 3 / 4;
}

// Adds a block size, and the rule that at most one of its values covers all of `extent`.
void AddBlockSize(Space& space, const std::string& name, const std::vector<int64_t>& sizes,
                  int64_t extent);

// The largest of `sizes` that is at most `wish`, or the smallest.
int64_t SizeUpTo(const std::vector<int64_t>& sizes, int64_t wish);

}  // namespace hone::cpu

#endif  // HONE_KERNELS_BACKENDS_CPU_CPU_FAMILY_H_
