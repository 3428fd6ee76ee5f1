// Copies blocks of A and B into the layouts that the microkernels read, converting as they go.

#ifndef HONE_KERNELS_BACKENDS_CPU_PACK_KERNELS_H_
#define HONE_KERNELS_BACKENDS_CPU_PACK_KERNELS_H_

#include <cstddef>
#include <cstdint>

#include "kernels/backends/cpu/isa.h"
#include "kernels/core/dtype.h"

namespace hone::cpu {

// `extent` rows of A, or columns of B, by `depth` elements along k.
struct SourceBlock {
  const std::byte* data = nullptr;
  int64_t extent = 0;
  int64_t depth = 0;
  bool along_k = false;  // k is the contiguous axis
  int64_t stride = 0;    // of the other axis, in elements
};

struct PackKernels {
  // Elements along k in one word of the result: 2 for bf16 dot products, else 1.
  int64_t word_depth = 1;

  // Writes a row of words for each row of A. `stride` leaves room for whole vectors.
  void (*rows)(const SourceBlock& a, float* to, int64_t stride) = nullptr;

  // Writes panels of `width` columns, a multiple of the vector, `stride` apart. Each is row-major.
  // What lies past the block's last column is unspecified.
  void (*panels)(const SourceBlock& b, int64_t width, float* to, int64_t stride) = nullptr;
};

PackKernels PackKernelsFor(Isa isa, DType dtype);

}  // namespace hone::cpu

#endif  // HONE_KERNELS_BACKENDS_CPU_PACK_KERNELS_H_
