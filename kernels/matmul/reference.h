// Matmul in float64, and the tuner's checks of it.

#ifndef HONE_KERNELS_MATMUL_REFERENCE_H_
#define HONE_KERNELS_MATMUL_REFERENCE_H_

#include "kernels/matmul/matmul.h"

namespace hone {

// The result whose product is `sum`, where the same sum over absolute values is `size`.
Expected FinishMatmul(const Matmul& matmul, DType dtype, double sum, double size, double bias,
                      double residual);

// The result at flat position `index`.
Expected ReferenceMatmulElement(const Problem& problem, absl::Span<const Bytes> inputs,
                                int64_t index);

std::vector<std::vector<Expected>> ReferenceMatmul(const Problem& problem,
                                                   absl::Span<const Bytes> inputs);

namespace verify {
absl::StatusOr<std::vector<Case>> MatmulCases(const Problem& problem, Device& device,
                                              std::mt19937_64& random);
absl::StatusOr<Case> IntegerProductCase(const Problem& problem, Device& device,
                                        std::mt19937_64& random);
}  // namespace verify

}  // namespace hone

#endif  // HONE_KERNELS_MATMUL_REFERENCE_H_
