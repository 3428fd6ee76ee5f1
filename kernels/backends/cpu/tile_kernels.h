// The register microkernels of a product: one for each number of rows and of vectors that fits.

#ifndef HONE_KERNELS_BACKENDS_CPU_TILE_KERNELS_H_
#define HONE_KERNELS_BACKENDS_CPU_TILE_KERNELS_H_

#include <array>
#include <cstdint>

#include "kernels/backends/cpu/isa.h"

namespace hone::cpu {

// out = partial + a * b. Operands are in words: a float, or for dot products a pair of bf16.
struct TileOperands {
  const float* a = nullptr;  // rows of `depth` words
  int64_t a_stride = 0;
  const float* b = nullptr;  // `depth` rows of whole vectors
  int64_t b_stride = 0;
  int64_t depth = 0;

  const float* partial = nullptr;  // null for zero; may be `out`
  int64_t partial_stride = 0;
  float* out = nullptr;
  int64_t out_stride = 0;
  // Kernels that mask touch only this many lanes of each row's last vector, in `partial` and `out`.
  int64_t last_lanes = 0;

  // Each step along k prefetches a line, or if `wide` as many as it reads of `b`, from an address
  // that then moves on by `prefetch_step`. It need not lie in any buffer; 0 prefetches nothing.
  uintptr_t prefetch = 0;
  int64_t prefetch_step = 0;
  bool wide = false;

  // If not null, the rows of `b` are also stored here, end to end, and `prefetch` is ignored.
  float* copy = nullptr;
};

struct TileKernels {
  using Kernel = void (*)(const TileOperands&);
  static constexpr int kMaxRows = 12;
  static constexpr int kMaxVectors = 4;

  // Null for a tile whose loop would not stay in registers. Every smaller tile of one that exists
  // exists too, which is how edges stay free of branches.
  Kernel Find(int64_t rows, int64_t vectors) const { return table[vectors - 1][rows - 1]; }

  int64_t lanes = 0;
  bool masks = false;
  std::array<std::array<Kernel, kMaxRows>, kMaxVectors> table = {};
};

TileKernels TileKernelsFor(Isa isa);

}  // namespace hone::cpu

#endif  // HONE_KERNELS_BACKENDS_CPU_TILE_KERNELS_H_
