// How a matmul is cut into register tiles, cache blocks and the tasks of threads.

#ifndef HONE_KERNELS_MATMUL_CPU_BLOCKING_H_
#define HONE_KERNELS_MATMUL_CPU_BLOCKING_H_

#include <cstdint>
#include <string>

#include "kernels/backends/cpu/isa.h"
#include "kernels/core/device.h"
#include "kernels/core/space.h"
#include "kernels/matmul/matmul.h"

namespace hone::cpu {

enum class Split {
  kM,
  kN,
  kGrid,  // both M and N
  kK,
  kBatch,
  kShared,  // M, with each block of B packed once by all threads together
};

// What the microkernel fetches while it multiplies.
enum class Prefetch {
  kNone,
  kPanel,  // the panel of B, a little ahead
  kA,      // the next rows of A
  kB,      // the next block of B, before it is packed
};

struct Blocking {
  // Reads `isa`, `tile`, `mc`, `nc`, `kc`, `prefetch`, `threads` and `split`.
  static Blocking From(const Config& config);

  Isa isa = Isa::kBaseline;
  int64_t mr = 0;       // rows of a tile
  int64_t vectors = 0;  // across a tile
  int64_t nr = 0;       // columns of a tile
  int64_t nc = 0;       // the most columns in a block
  int64_t kc = 0;       // the most depth in a block
  int threads = 1;
  Split split = Split::kM;

  // A panel of B meets this many tiles' rows of A before the next panel does. With 1, the rows of A
  // stay in the L1 cache and B streams from L2; with more, it is the other way round.
  int64_t mc = 1;
  bool pack_a = false;
  bool pack_b = false;
  bool packs_late = false;  // the first tile that uses a panel of B packs it
  Prefetch prefetch = Prefetch::kNone;
};

// Adds `tile`, written as rows x vectors, to a space that has `isa`.
void AddTile(Space& space, const Problem& problem, const DeviceInfo& device);

// Adds `prefetch` to a space that will have `kc` and `split`.
void AddPrefetch(Space& space, const Problem& problem);

// Adds `threads` and `split`.
void AddSplit(Space& space, const Problem& problem, const DeviceInfo& device, bool offer_shared);

// Whether the best instruction set reads a cache line at once.
bool HasLineWideVectors(const DeviceInfo& device);

// Whether the caches beyond the first are slow beside the multipliers, as on Intel's servers. B
// must then be prefetched even from them, and is best read in whole rows.
bool HasSlowCaches(const DeviceInfo& device);

// Whether many such cores each have an L2 cache of 2 MiB, so that they should share little.
bool HasManyRoomyCores(const DeviceInfo& device);

// Adds a copy of the first guess on AVX2, if the last of a row's few wide vectors is half empty.
std::vector<Config> WithNarrowVectors(std::vector<Config> guesses, const Matmul& p,
                                      const DeviceInfo& device);

// The tile that wastes the least on this problem.
std::string DefaultTile(const Matmul& matmul, Isa isa);

// The split that repeats the least work. It is never `shared`.
std::string DefaultSplit(const Matmul& matmul, const DeviceInfo& device, int threads);

// The floats of one thread's sums when k is split, with rows padded to any vector length.
inline int64_t SplitRow(const Matmul& matmul) { return RoundUp(matmul.n, 64); }
inline int64_t SplitFloats(const Matmul& matmul) {
  return matmul.batch * matmul.m * SplitRow(matmul);
}

}  // namespace hone::cpu

#endif  // HONE_KERNELS_MATMUL_CPU_BLOCKING_H_
