// Softmax as a user states it, and as a kernel sees it.

#ifndef HONE_KERNELS_SOFTMAX_SOFTMAX_H_
#define HONE_KERNELS_SOFTMAX_SOFTMAX_H_

#include <cstdint>
#include <optional>

#include "absl/status/statusor.h"
#include "kernels/core/dtype.h"
#include "kernels/core/shape.h"

namespace hone {

struct SoftmaxSpec {
  Shape shape;
  int64_t axis = -1;
  double beta = 1;
  bool log = false;
  std::optional<double> scale;        // qasymm8 and qasymm8_signed; 1/16 if absent
  std::optional<int64_t> zero_point;  // the same types; it cancels out of the result
  std::optional<int64_t> frac_bits;   // qs8 and qs16; 4 and 12 if absent
};

// The tensor is [outer, width, inner], and each of its outer * inner rows runs along `width`.
struct Softmax {
  static absl::StatusOr<Softmax> From(DType dtype, const SoftmaxSpec& spec);

  int64_t rows() const { return outer * inner; }

  int64_t outer = 0;
  int64_t width = 0;
  int64_t inner = 1;
  bool log = false;

  // What multiplies a stored element: the user's beta times the input's quantization scale.
  double beta = 1;

  // beta in two f32 factors. With t = pre * x, an element's exponent is post * (t - max t).
  // `pre` is zero or a signed power of two, so t is exact and only the difference is rounded; it
  // is 1 when beta >= 1. `post` is positive, and post * log2(e) is finite.
  float pre = 1;
  float post = 1;

  // An integer result is round(y / scale) + zero_point, saturated. {1, 0} for floats.
  Quantization output;
};

}  // namespace hone

#endif  // HONE_KERNELS_SOFTMAX_SOFTMAX_H_
