// Attention in float64, and the tuner's checks of it.

#ifndef HONE_KERNELS_ATTENTION_REFERENCE_H_
#define HONE_KERNELS_ATTENTION_REFERENCE_H_

#include "kernels/attention/attention.h"

namespace hone {

// The results of query `i` of head `h` in batch `b`.
std::vector<Expected> ReferenceAttentionRow(const Problem& problem, absl::Span<const Bytes> inputs,
                                            int64_t b, int64_t h, int64_t i);

std::vector<std::vector<Expected>> ReferenceAttention(const Problem& problem,
                                                      absl::Span<const Bytes> inputs);

namespace verify {
absl::StatusOr<std::vector<Case>> AttentionCases(const Problem& problem, Device& device,
                                                 std::mt19937_64& random);
}

}  // namespace hone

#endif  // HONE_KERNELS_ATTENTION_REFERENCE_H_
