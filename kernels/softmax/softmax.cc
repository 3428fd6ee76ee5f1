#include "kernels/softmax/softmax.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/status.h"
#include "kernels/core/number.h"
#include "kernels/softmax/reference.h"

namespace hone {
namespace {

template <typename... Parts>
absl::Status SoftmaxError(const Parts&... parts) {
  return InvalidArgument("softmax: ", parts...);
}

// The value of one step of the input.
absl::StatusOr<double> InputScale(DType dtype, const ProblemSpec& spec) {
  const auto* given_scale = spec.Find<double>("scale");
  const auto* zero = spec.Find<int64_t>("zero-point");
  const auto* frac_bits = spec.Find<int64_t>("frac-bits");
  const bool fixed_point = dtype == DType::kQs8 || dtype == DType::kQs16;
  const bool asymmetric = !fixed_point && !IsFloat(dtype);
  if ((given_scale || zero) && !asymmetric) {
    return SoftmaxError(given_scale ? "--scale" : "--zero-point",
                        " is for qasymm8 and qasymm8_signed, but the dtype is ", NameOf(dtype));
  }
  if (frac_bits && !fixed_point) {
    return SoftmaxError("--frac-bits is for qs8 and qs16, but the dtype is ", NameOf(dtype));
  }
  if (fixed_point) {
    const int most = 8 * SizeOf(dtype) - 2;
    const int64_t bits = frac_bits ? *frac_bits : most - 2;
    if (bits < 1 || bits > most) {
      return SoftmaxError("--frac-bits is ", bits, ", but ", NameOf(dtype), " takes 1 to ", most);
    }
    return std::ldexp(1.0, -static_cast<int>(bits));
  }
  if (!asymmetric) return 1.0;

  if (zero && (*zero < LowestOf(dtype) || *zero > HighestOf(dtype))) {
    return SoftmaxError("--zero-point is ", *zero, ", but ", NameOf(dtype), " holds ",
                        LowestOf(dtype), " to ", HighestOf(dtype));
  }
  const double scale = given_scale ? *given_scale : 1.0 / 16;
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

Softmax Along(const Shape& shape, int64_t axis) {
  const auto at = shape.begin() + axis;
  return {ElementCount({shape.begin(), at}), *at, ElementCount({at + 1, shape.end()})};
}

absl::StatusOr<Definition> DefineSoftmax(ProblemSpec& spec, absl::Span<TensorSpec> inputs) {
  const TensorSpec& x = inputs[0];
  const int64_t rank = std::ssize(x.shape), axis = spec.Get<int64_t>("axis");
  if (rank == 0) return SoftmaxError("the input is a scalar, so it has no axis to run along");
  if (axis < -rank || axis >= rank) {
    return SoftmaxError("--axis is ", axis, ", but the input is ", FormatShape(x.shape),
                        ", whose axes run from ", -rank, " to ", rank - 1);
  }
  HONE_RETURN_IF_ERROR(CheckFinite("softmax: --beta", spec.Get<double>("beta")));
  HONE_ASSIGN_OR_RETURN(const double input_scale, InputScale(x.dtype, spec));

  Softmax softmax = Along(x.shape, (axis + rank) % rank);
  softmax.log = spec.Get<bool>("log");
  softmax.beta = spec.Get<double>("beta") * input_scale;
  softmax.output = OutputQuantization(x.dtype, softmax.log, input_scale);
  FactorBeta(softmax);

  Definition definition = {.key_sizes = {softmax.outer, softmax.width, softmax.inner},
                           .exponentials = static_cast<double>(ElementCount(x.shape)),
                           .form = softmax};
  definition.outputs.push_back({x.dtype, x.shape});
  if (!IsFloat(x.dtype)) definition.outputs[0].quantization = softmax.output;
  if (softmax.log) definition.key_words.emplace_back("log");
  if (softmax.inner > 1) definition.key_words.emplace_back("strided");
  return definition;
}

std::vector<std::vector<int64_t>> SizesAlongEachAxis(const Problem& problem) {
  std::vector<std::vector<int64_t>> sizes;
  for (size_t axis = 0; axis < problem.inputs()[0].shape.size(); ++axis) {
    const Softmax along = Along(problem.inputs()[0].shape, axis);
    sizes.push_back({along.outer, along.width, along.inner});
  }
  return sizes;
}

}  // namespace

Operator DeclareSoftmax() {
  using enum DType;
  return {
      .name = "softmax",
      .summary = "exp(beta * X) / sum(exp(beta * X)) along an axis",
      .example_shape = "64x1000",
      .dtypes = {kF32, kF16, kBf16, kQasymm8, kQasymm8Signed, kQs8, kQs16},
      .operands = {{"X", "The input"}},
      .results = {"Y"},
      .attributes =
          {
              {"axis", Attribute::kInteger, "The axis to sum along", -1},
              {"beta", Attribute::kReal, "Multiplies the input", 1.0},
              {"log", Attribute::kFlag, "Give the logarithm"},
              {"scale", Attribute::kReal, "The scale of uint8 or int8 input"},
              {"zero-point", Attribute::kInteger, "Its zero point"},
              {"frac-bits", Attribute::kInteger, "The fraction bits of int8 or int16 input"},
          },
      .define = DefineSoftmax,
      .reference = ReferenceSoftmax,
      .cases = verify::SoftmaxCases,
      // A kernel is shaped round one row, so its width counts most.
      .size_weights = {1, 3, 1},
      .other_sizes = SizesAlongEachAxis,
      .families = SoftmaxFamilies(),
  };
}

}  // namespace hone
