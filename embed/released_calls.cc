// The adapters from the typed calls for softmax and matmul to their declarations.

#include "embed/states.h"

namespace hone::engine {
namespace {

template <typename T>
AttributeValue IfGiven(const std::optional<T>& value) {
  return value ? AttributeValue(*value) : AttributeValue();
}

}  // namespace

absl::StatusOr<Problem> Problem::Softmax(Shape x, const SoftmaxOptions& options) {
  ProblemSpec spec(**FindOperator("softmax"));
  spec.Set("shape", std::move(x)).Set("dtype", Counterpart<hone::DType>(options.dtype));
  spec.Set("axis", options.axis).Set("beta", options.beta).Set("log", options.log);
  spec.Set("scale", IfGiven(options.scale)).Set("zero-point", IfGiven(options.zero_point));
  spec.Set("frac-bits", IfGiven(options.frac_bits));
  return State::Wrap(hone::Problem::Create(std::move(spec)));
}

absl::StatusOr<Problem> Problem::Matmul(Shape a, Shape b, const MatmulOptions& options) {
  ProblemSpec spec(**FindOperator("matmul"));
  spec.Set("a-shape", std::move(a)).Set("b-shape", std::move(b));
  spec.Set("bias-shape", IfGiven(options.bias_shape));
  spec.Set("dtype", Counterpart<hone::DType>(options.dtype));
  spec.Set("alpha", options.alpha).Set("beta", options.beta);
  spec.Set("transpose-a", options.transpose_a).Set("transpose-b", options.transpose_b);
  spec.Set("input-3d", options.input_3d).Set("output-depth", IfGiven(options.output_depth));
  spec.Set("tf32", options.tf32).Set("constant-b", options.constant_b);
  if (!options.activation.empty()) spec.Set("activation", options.activation);
  return State::Wrap(hone::Problem::Create(std::move(spec)));
}

}  // namespace hone::engine
