// Products of a matrix, read once and in place, with an f32 vector.

#ifndef HONE_KERNELS_MATMUL_CPU_MATVEC_KERNELS_H_
#define HONE_KERNELS_MATMUL_CPU_MATVEC_KERNELS_H_

#include <cstdint>

#include "kernels/backends/cpu/pack_kernels.h"

namespace hone::cpu {

// sums[v][j] += the sum over k of vectors[v][k] * matrix(j, k). Rows of `vectors` are padded with
// zeros to whole vectors, and rows of `sums` have room for whole vectors.
struct MatvecOperands {
  SourceBlock matrix;
  int64_t count = 0;  // of vectors
  const float* vectors = nullptr;
  int64_t vectors_stride = 0;
  float* sums = nullptr;
  int64_t sums_stride = 0;
  bool prefetch = false;  // the rows that come next
};

using MatvecKernel = void (*)(const MatvecOperands&);

// The kernel reads `rows` stored rows of the matrix at a time: 4, 6 or 8.
MatvecKernel MatvecKernelFor(Isa isa, DType dtype, int64_t rows);

}  // namespace hone::cpu

#endif  // HONE_KERNELS_MATMUL_CPU_MATVEC_KERNELS_H_
