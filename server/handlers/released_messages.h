// The adapter from the typed messages Softmax and Matmul to their operators' attributes.

#ifndef HONE_SERVER_HANDLERS_RELEASED_MESSAGES_H_
#define HONE_SERVER_HANDLERS_RELEASED_MESSAGES_H_

#include "hone/v1/problem.pb.h"
#include "kernels/core/problem.h"

namespace hone::server {

// `op` has one of the typed forms.
inline absl::string_view TypedName(const v1::Operator& op) {
  return op.has_softmax() ? "softmax" : "matmul";
}

inline void ReadTypedForm(const v1::Operator& op, ProblemSpec& spec) {
  const auto set = [&](bool given, absl::string_view name, const auto& value) {
    if (given) spec.Set(name, value);
  };
  const v1::Softmax& softmax = op.softmax();
  set(softmax.has_axis(), "axis", softmax.axis());
  set(softmax.has_beta(), "beta", softmax.beta());
  set(softmax.log(), "log", true);
  set(softmax.has_scale(), "scale", softmax.scale());
  set(softmax.has_zero_point(), "zero-point", softmax.zero_point());
  set(softmax.has_frac_bits(), "frac-bits", softmax.frac_bits());

  const v1::Matmul& matmul = op.matmul();
  set(matmul.has_alpha(), "alpha", matmul.alpha());
  set(matmul.has_beta(), "beta", matmul.beta());
  set(matmul.transpose_a(), "transpose-a", true);
  set(matmul.transpose_b(), "transpose-b", true);
  set(!matmul.activation().empty(), "activation", matmul.activation());
  set(matmul.input_3d(), "input-3d", true);
  set(matmul.has_output_depth(), "output-depth", matmul.output_depth());
  set(matmul.tf32(), "tf32", true);
  set(matmul.has_constant_b(), "constant-b", matmul.constant_b());
}

}  // namespace hone::server

#endif  // HONE_SERVER_HANDLERS_RELEASED_MESSAGES_H_
