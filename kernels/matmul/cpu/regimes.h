// Where a matmul's B lies among the caches. The `direct` family suits its configs to this, and the
// table of families chooses by it.

#ifndef HONE_KERNELS_MATMUL_CPU_REGIMES_H_
#define HONE_KERNELS_MATMUL_CPU_REGIMES_H_

#include "kernels/backends/cpu/cpu_family.h"
#include "kernels/matmul/cpu/blocking.h"

namespace hone::cpu {

// Whether B is as good as packed already: it fits the L1 cache, or is one narrow panel, or stays
// in the L2 cache and is read in whole lines.
inline bool IsResident(const Matmul& p, const DeviceInfo& device) {
  if (p.n * p.k * 4 <= device.l1_bytes || p.n <= 16 || p.n == 24) return true;
  const bool repays_packing = HasSlowCaches(device) && p.m >= 256 * device.compute_units;
  const int64_t room = repays_packing ? device.l2_bytes / 8 : device.l2_bytes * 2 / 3;
  return HasLineWideVectors(device) && p.n % 16 == 0 && p.n <= 256 && p.n * p.k * 4 <= room;
}

inline bool IsSmall(const Matmul& p, const DeviceInfo& device) {
  return p.n * p.k * 4 <= device.l2_bytes / 2;
}

// Whether few rows of A meet a B that is too narrow or small to stream in shallow blocks.
inline bool IsBrief(const Matmul& p, const DeviceInfo& device) {
  return HasSlowCaches(device) && p.m <= 48 && (p.n <= 256 || IsSmall(p, device));
}

// Whether k is so short that writing a large result takes longer than the arithmetic.
inline bool IsBoundByStores(const Matmul& p, const DeviceInfo& device) {
  return HasSlowCaches(device) && p.k <= 32 && p.n > 256 && p.m * p.n * 4 > 2 * device.l2_bytes;
}

// Whether B comes from a quick cache, in rows that do not all fall in the same few of its sets.
inline bool IsNear(const Problem& problem, const DeviceInfo& device) {
  const Matmul& p = MatmulOf(problem);
  if (p.n % 256 == 0 || ExceedsCache(problem, device)) return false;
  return !HasSlowCaches(device) || p.n * p.k * 4 <= device.compute_units * device.l2_bytes / 4;
}

}  // namespace hone::cpu

#endif  // HONE_KERNELS_MATMUL_CPU_REGIMES_H_
