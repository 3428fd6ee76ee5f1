// Matmul in float64, and the tuner's checks of it.

#ifndef HONE_KERNELS_MATMUL_REFERENCE_H_
#define HONE_KERNELS_MATMUL_REFERENCE_H_

#include "kernels/matmul/matmul.h"

namespace hone {

// The result whose product is `sum`, where the same sum over absolute values is `size`. The sum may
// be off by `slack` beyond its own rounding.
Expected FinishMatmul(const Matmul& matmul, DType dtype, double sum, double size, double bias,
                      double residual, double slack = 0);

// The bias and the residual of element (i, j) of that product of the batch, or 0.
std::pair<double, double> AddendsOf(const Problem& problem, absl::Span<const Bytes> inputs,
                                    int64_t product, int64_t i, int64_t j);

// The result at flat position `index`.
Expected ReferenceMatmulElement(const Problem& problem, absl::Span<const Bytes> inputs,
                                int64_t index);

std::vector<std::vector<Expected>> ReferenceMatmul(const Problem& problem,
                                                   absl::Span<const Bytes> inputs);

namespace verify {
// In a tensor of [groups, rows, row_bytes], makes row r of each group a copy of row r % period.
void RepeatRows(Bytes& tensor, int64_t rows, int64_t row_bytes, int64_t period);

absl::StatusOr<std::vector<Case>> MatmulCases(const Problem& problem, Device& device,
                                              std::mt19937_64& random);
absl::StatusOr<Case> IntegerProductCase(const Problem& problem, Device& device,
                                        std::mt19937_64& random);
}  // namespace verify

}  // namespace hone

#endif  // HONE_KERNELS_MATMUL_REFERENCE_H_
