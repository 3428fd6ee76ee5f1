// What a config of `tma` comes to, for one problem on one device. tma.cl explains the terms.

#ifndef HONE_KERNELS_MATMUL_GPU_TMA_DESIGN_H_
#define HONE_KERNELS_MATMUL_GPU_TMA_DESIGN_H_

#include "kernels/core/space.h"
#include "kernels/matmul/matmul.h"

namespace hone::gpu {

inline constexpr int64_t kTmaDepth = 64;  // of a slice

inline bool HasFullBias(const Matmul& p) { return p.bias == Matmul::Bias::kFull; }
inline bool HasAddend(const Matmul& p) { return HasFullBias(p) || p.residual; }

// The parameters, with no rules.
Space TmaAxes(const DeviceInfo& device);

// The few valid configs that promise most, best first.
std::vector<Config> BestTmaConfigs(const Matmul& p, const DeviceInfo& device);

// It must not outlive the problem or the device.
struct TmaDesign {
  TmaDesign(const Matmul& p, const DeviceInfo& device, const Config& c);

  bool FitsRegisters() const;
  bool SuitsResult() const;
  bool FitsLocalMemory() const { return pool_bytes() <= device.local_memory_bytes; }
  bool CanCutTail() const;

  double EstimatedCycles() const;

  int64_t cluster() const { return cluster_m * cluster_n; }
  int64_t leftover() const { return tiles % wave; }
  int64_t pool_bytes() const { return PoolBytes(slabs()); }
  int64_t slabs() const;  // of a warp
  int64_t band() const;

  const Matmul& p;
  const DeviceInfo& device;
  int64_t bm, bn, team, turns, cluster_m, cluster_n, stages, tail;
  int64_t a_lines, b_lines, chunk;
  int64_t down, across, tiles, wave;  // in clusters

 private:
  int64_t PoolBytes(int64_t slab_count) const;
};

}  // namespace hone::gpu

#endif  // HONE_KERNELS_MATMUL_GPU_TMA_DESIGN_H_
