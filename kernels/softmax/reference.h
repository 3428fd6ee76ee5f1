// Softmax in float64, and the tuner's checks of it.

#ifndef HONE_KERNELS_SOFTMAX_REFERENCE_H_
#define HONE_KERNELS_SOFTMAX_REFERENCE_H_

#include "kernels/softmax/softmax.h"

namespace hone {

// The `width` results of row `row` = outer index * inner + inner index.
std::vector<Expected> ReferenceSoftmaxRow(const Problem& problem, absl::Span<const Bytes> inputs,
                                          int64_t row);

std::vector<std::vector<Expected>> ReferenceSoftmax(const Problem& problem,
                                                    absl::Span<const Bytes> inputs);

namespace verify {
absl::StatusOr<std::vector<Case>> SoftmaxCases(const Problem& problem, Device& device,
                                               std::mt19937_64& random);
}

}  // namespace hone

#endif  // HONE_KERNELS_SOFTMAX_REFERENCE_H_
