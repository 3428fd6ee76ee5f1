// The operators in float64, each result with the error that a right answer may have.

#ifndef HONE_KERNELS_CORE_REFERENCE_H_
#define HONE_KERNELS_CORE_REFERENCE_H_

#include <cstdint>
#include <random>
#include <vector>

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "kernels/core/dtype.h"
#include "kernels/core/problem.h"

namespace hone {

// One element of a result. For an integer type it is in stored units.
struct Expected {
  bool Accepts(double got) const;

  double value = 0;
  double allowed = 0;
  bool may_overflow = false;  // the allowed error reaches past the type's largest value
  bool may_be_nan = false;    // it reaches outside the activation's domain
};

// `inputs` are in the order of Problem::inputs() throughout.

// The `width` results of row `row` = outer index * inner + inner index.
std::vector<Expected> ReferenceSoftmaxRow(const Problem& problem, absl::Span<const Bytes> inputs,
                                          int64_t row);

// The result at flat position `index`.
Expected ReferenceMatmulElement(const Problem& problem, absl::Span<const Bytes> inputs,
                                int64_t index);

// The whole result.
std::vector<Expected> Reference(const Problem& problem, absl::Span<const Bytes> inputs);

// OK, or DATA_LOSS that counts the wrong elements and shows the first.
absl::Status Compare(DType dtype, absl::Span<const Expected> expected, const Bytes& output);

// Seeded operands: floats uniform in [-spread, spread), and integers over their whole range.
std::vector<Bytes> RandomInputs(const Problem& problem, std::mt19937_64& random, double spread = 4);

}  // namespace hone

#endif  // HONE_KERNELS_CORE_REFERENCE_H_
