// Matmul by a B of integer codes in float64, and the tuner's checks of it.

#ifndef HONE_KERNELS_MATMUL_QUANTIZED_REFERENCE_H_
#define HONE_KERNELS_MATMUL_QUANTIZED_REFERENCE_H_

#include "kernels/matmul/quantized/quantized.h"

namespace hone {

// A part of one product of the batch.
struct ResultPart {
  int64_t product = 0;
  int64_t row = 0, rows = 0;
  int64_t column = 0, columns = 0;
};

// Row-major. With `exact` inputs, rounding A or a weight loses nothing, so no error of that kind is
// allowed.
std::vector<Expected> ReferenceQuantized(const Problem& problem, absl::Span<const Bytes> inputs,
                                         const ResultPart& part, bool exact = false);

namespace verify {
absl::StatusOr<std::vector<Case>> QuantizedCases(const Problem& problem, Device& device,
                                                 std::mt19937_64& random);
}  // namespace verify

}  // namespace hone

#endif  // HONE_KERNELS_MATMUL_QUANTIZED_REFERENCE_H_
