// Turns rows of A into signed bytes, and rows of results into codes.

#ifndef HONE_KERNELS_MATMUL_QUANTIZED_CPU_BYTE_ROWS_H_
#define HONE_KERNELS_MATMUL_QUANTIZED_CPU_BYTE_ROWS_H_

#include <cstddef>
#include <cstdint>

#include "kernels/backends/cpu/isa.h"
#include "kernels/core/dtype.h"

namespace hone::cpu {

// A span is a run along K whose products are summed as integers. It lies within one group.
struct SpanOfA {
  float scale;
  int32_t negated_sum;  // of its bytes
  int32_t start;        // that times Quantized::zero_offset
};

struct RowFormat {
  int64_t depth = 0;
  int64_t span = 0;  // a multiple of 16
  int zero_offset = 0;
  float scale = 1;  // of integers
};

struct ByteRowKernels {
  // Writes `depth` bytes, then zeros up to a multiple of 16. Floats are rounded to -127…127, with a
  // scale for each span, which is NaN if any is not finite. Unsigned integers lose 128. The spans
  // are written `stride` apart.
  void (*row)(const RowFormat&, const std::byte* a, int8_t* bytes, SpanOfA* spans,
              int64_t stride) = nullptr;

  // Makes each four bytes, of a multiple of 16, into four int16: the even ones and then the odd.
  // The bytes may be the second half of `wide`.
  void (*widen)(const int8_t* bytes, int64_t count, std::byte* wide) = nullptr;

  // For an integer dtype. `values` is read in whole vectors.
  void (*requantize)(const Quantization&, const float* values, int64_t count,
                     std::byte* codes) = nullptr;
};

ByteRowKernels ByteRowKernelsFor(Isa isa, DType dtype);

}  // namespace hone::cpu

#endif  // HONE_KERNELS_MATMUL_QUANTIZED_CPU_BYTE_ROWS_H_
