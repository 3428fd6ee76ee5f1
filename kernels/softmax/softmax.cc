#include "kernels/softmax/softmax.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "kernels/core/number.h"

namespace hone {
namespace {

template <typename... Parts>
absl::Status SoftmaxError(const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat("softmax: ", parts...));
}

// The value of one step of the input.
absl::StatusOr<double> InputScale(DType dtype, const SoftmaxSpec& spec) {
  const bool fixed_point = dtype == DType::kQs8 || dtype == DType::kQs16;
  const bool asymmetric = !fixed_point && !IsFloat(dtype);
  if ((spec.scale || spec.zero_point) && !asymmetric) {
    return SoftmaxError(spec.scale ? "--scale" : "--zero-point",
                        " is for qasymm8 and qasymm8_signed, but the dtype is ", NameOf(dtype));
  }
  if (spec.frac_bits && !fixed_point) {
    return SoftmaxError("--frac-bits is for qs8 and qs16, but the dtype is ", NameOf(dtype));
  }
  if (fixed_point) {
    const int most = 8 * SizeOf(dtype) - 2;
    const int64_t bits = spec.frac_bits.value_or(most - 2);
    if (bits < 1 || bits > most) {
      return SoftmaxError("--frac-bits is ", bits, ", but ", NameOf(dtype), " takes 1 to ", most);
    }
    return std::ldexp(1.0, -static_cast<int>(bits));
  }
  if (!asymmetric) return 1.0;

  const int64_t zero = spec.zero_point.value_or(0);
  if (zero < LowestOf(dtype) || zero > HighestOf(dtype)) {
    return SoftmaxError("--zero-point is ", zero, ", but ", NameOf(dtype), " holds ",
                        LowestOf(dtype), " to ", HighestOf(dtype));
  }
  const double scale = spec.scale.value_or(1.0 / 16);
  HONE_RETURN_IF_ERROR(CheckFinite("softmax: --scale", scale));
  if (scale <= 0) return SoftmaxError("--scale is ", scale, ", but it must be above 0");
  return scale;
}

Quantization OutputQuantization(DType dtype, bool log, double input_scale) {
  if (dtype != DType::kQasymm8 && dtype != DType::kQasymm8Signed) return {input_scale, 0};
  return log ? Quantization{16.0 / 256, HighestOf(dtype)}
             : Quantization{1.0 / 256, LowestOf(dtype)};
}

// Below 1, `pre` is at most a half, so that the difference of two finite inputs stays finite.
void FactorBeta(Softmax& softmax) {
  using Limits = std::numeric_limits<float>;
  const double size = std::abs(softmax.beta);
  if (size == 0) {
    softmax.pre = 0;
    return;
  }
  const double pre = size >= 1 ? 1 : std::ldexp(1.0, std::max(std::ilogb(size), -100));
  softmax.pre = static_cast<float>(std::copysign(pre, softmax.beta));
  softmax.post = static_cast<float>(std::clamp<double>(size / pre, 0x1p-100, Limits::max() / 2));
}

}  // namespace

absl::StatusOr<Softmax> Softmax::From(DType dtype, const SoftmaxSpec& spec) {
  HONE_RETURN_IF_ERROR(CheckShape("softmax: the input", spec.shape));
  const int64_t rank = std::ssize(spec.shape);
  if (rank == 0) return SoftmaxError("the input is a scalar, so it has no axis to run along");
  if (spec.axis < -rank || spec.axis >= rank) {
    return SoftmaxError("--axis is ", spec.axis, ", but the input is ", FormatShape(spec.shape),
                        ", whose axes run from ", -rank, " to ", rank - 1);
  }
  HONE_RETURN_IF_ERROR(CheckFinite("softmax: --beta", spec.beta));
  HONE_ASSIGN_OR_RETURN(const double input_scale, InputScale(dtype, spec));

  const auto axis = spec.shape.begin() + (spec.axis + rank) % rank;
  Softmax softmax{.outer = ElementCount({spec.shape.begin(), axis}),
                  .width = *axis,
                  .inner = ElementCount({axis + 1, spec.shape.end()}),
                  .log = spec.log,
                  .beta = spec.beta * input_scale,
                  .output = OutputQuantization(dtype, spec.log, input_scale)};
  FactorBeta(softmax);
  return softmax;
}

}  // namespace hone
