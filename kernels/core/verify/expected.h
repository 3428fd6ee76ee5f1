// What a right result may be.

#ifndef HONE_KERNELS_CORE_VERIFY_EXPECTED_H_
#define HONE_KERNELS_CORE_VERIFY_EXPECTED_H_

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "kernels/core/dtype.h"

namespace hone {

// One element of a result. For an integer type it is in stored units.
struct Expected {
  bool Accepts(double got) const;

  double value = 0;
  double allowed = 0;
  bool may_overflow = false;  // the allowed error reaches past the type's largest value
  bool may_be_nan = false;    // it reaches outside the activation's domain
};

// `value` as a float type would hold it, with its rounding added to `allowed`. Integers add none.
Expected Stored(DType dtype, double value, double allowed);

// OK, or DATA_LOSS that counts the wrong elements and shows the first.
absl::Status Compare(DType dtype, absl::Span<const Expected> expected, const Bytes& output);

}  // namespace hone

#endif  // HONE_KERNELS_CORE_VERIFY_EXPECTED_H_
