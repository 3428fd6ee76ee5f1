// The functions that matmul can apply to its result.

#ifndef HONE_KERNELS_MATMUL_ACTIVATION_H_
#define HONE_KERNELS_MATMUL_ACTIVATION_H_

#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace hone {

struct Activation {
  enum Kind {
    kIdentity,
    kAbs,
    kSquare,
    kSqrt,
    kLinear,
    kRelu,
    kBoundedRelu,
    kLuBoundedRelu,
    kLeakyRelu,
    kSoftRelu,
    kElu,
    kLogistic,
    kTanh,
    kHardSwish,
    kGelu,
    kSwish,
    kGeluTanh,
  };
  static constexpr int kKinds = kGeluTanh + 1;

  // Reads NAME[:a[,b]].
  static absl::StatusOr<Activation> Parse(absl::string_view text);
  std::string ToString() const;
  absl::string_view name() const;

  // The definition, in float64. Passes NaN on.
  double operator()(double x) const;

  Kind kind = kIdentity;
  double a = 1;
  double b = 1;
};

}  // namespace hone

#endif  // HONE_KERNELS_MATMUL_ACTIVATION_H_
