#include "base/status_macros.h"
#include "embed/states.h"
#include "kernels/core/problem_text.h"

namespace hone::engine {

absl::StatusOr<Problem> Problem::State::Wrap(absl::StatusOr<hone::Problem> problem) {
  HONE_RETURN_IF_ERROR(problem.status());
  return Problem(std::make_shared<State>(State{*std::move(problem)}));
}

absl::StatusOr<Problem> Problem::Softmax(Shape x, const SoftmaxOptions& options) {
  const SoftmaxSpec spec = {.shape = std::move(x),
                            .axis = options.axis,
                            .beta = options.beta,
                            .log = options.log,
                            .scale = options.scale,
                            .zero_point = options.zero_point,
                            .frac_bits = options.frac_bits};
  return State::Wrap(hone::Problem::Create({Counterpart<hone::DType>(options.dtype), spec}));
}

absl::StatusOr<Problem> Problem::Matmul(Shape a, Shape b, const MatmulOptions& options) {
  MatmulSpec spec = {.a_shape = std::move(a),
                     .b_shape = std::move(b),
                     .bias_shape = options.bias_shape,
                     .alpha = options.alpha,
                     .beta = options.beta,
                     .transpose_a = options.transpose_a,
                     .transpose_b = options.transpose_b,
                     .input_3d = options.input_3d,
                     .output_depth = options.output_depth,
                     .tf32 = options.tf32,
                     .constant_b = options.constant_b};
  if (!options.activation.empty()) {
    HONE_ASSIGN_OR_RETURN(spec.activation, Activation::Parse(options.activation));
  }
  return State::Wrap(hone::Problem::Create({Counterpart<hone::DType>(options.dtype), spec}));
}

absl::StatusOr<Problem> Problem::Parse(const std::string& text) {
  return State::Wrap(ParseProblem(text));
}

std::string Problem::ToString() const { return FormatProblem(state_->problem); }
DType Problem::dtype() const { return Counterpart<DType>(state_->problem.dtype()); }
const Shape& Problem::output_shape() const { return state_->problem.output_shape(); }
size_t Problem::output_bytes() const { return state_->problem.output_bytes(); }

std::optional<Quantization> Problem::output_quantization() const {
  const std::optional<hone::Quantization> inner = state_->problem.output_quantization();
  if (!inner) return std::nullopt;
  return Quantization{inner->scale, inner->zero_point};
}

}  // namespace hone::engine
