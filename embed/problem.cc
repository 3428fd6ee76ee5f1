#include "base/status.h"
#include "embed/states.h"
#include "kernels/core/problem_text.h"

namespace hone::engine {

absl::StatusOr<Problem> Problem::State::Wrap(absl::StatusOr<hone::Problem> problem) {
  HONE_RETURN_IF_ERROR(problem.status());
  if (problem->outputs().size() > 1) {
    return InvalidArgument(problem->op().name +
                           " has several results, and this library takes operators of one");
  }
  return Problem(std::make_shared<State>(State{*std::move(problem)}));
}

absl::StatusOr<Problem> Problem::Parse(const std::string& text) {
  return State::Wrap(ParseProblem(text));
}

std::string Problem::ToString() const { return FormatProblem(state_->problem); }
DType Problem::dtype() const { return Counterpart<DType>(state_->problem.dtype()); }
const Shape& Problem::output_shape() const { return state_->problem.outputs()[0].shape; }
size_t Problem::output_bytes() const { return state_->problem.outputs()[0].bytes(); }

std::optional<Quantization> Problem::output_quantization() const {
  const std::optional<hone::Quantization> inner = state_->problem.outputs()[0].quantization;
  if (!inner) return std::nullopt;
  return Quantization{inner->scale, inner->zero_point};
}

}  // namespace hone::engine
