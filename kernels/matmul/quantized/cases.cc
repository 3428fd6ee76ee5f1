// Every element of a quantised matmul is checked twice. On values that no rounding changes, one
// wrong code or one saturated sum shows. On real values, lost precision does. The rows of A repeat,
// so that the reference is quick.

#include <algorithm>
#include <cmath>
#include <functional>

#include "base/status.h"
#include "kernels/core/verify/bounds.h"
#include "kernels/core/verify/elements.h"
#include "kernels/matmul/quantized/reference.h"
#include "kernels/matmul/reference.h"

namespace hone::verify {
namespace {

constexpr int64_t kPeriod = 7;  // it divides no tile

std::vector<Bytes> DrawInputs(const Problem& problem, bool exact, std::mt19937_64& random) {
  const Matmul& p = MatmulOf(problem);
  const Quantized& q = *p.quantized;
  // Results are of order one, where activations bend, or else they span the output's codes.
  const double result = q.out ? 50 * q.out->scale : 1;
  const double term = (q.a ? 100 * q.a->scale : 1) * (1 << q.bits) / 2.5;
  const double scale = result / (std::abs(p.alpha) * term * std::sqrt(p.k + 1.0));
  const double unit = std::exp2(std::round(std::log2(std::clamp(scale, 0x1p-12, 1.0))));
  const auto either_sign = [&](double value) { return random() % 2 ? value : -value; };

  std::vector<Bytes> inputs;
  for (TensorSpec input : problem.inputs()) {
    const size_t index = inputs.size();
    std::function<double()> draw;
    if (index == q.scales.input) {
      draw = [&] {
        return either_sign(unit * (exact ? 1 << random() % 2 : 1 + random() % 1000 / 1000.0));
      };
    } else if (index == 0 && exact && !q.a) {
      draw = [&] { return either_sign(q.rounds_a ? 127.0 / 128 : 1); };
    } else if (q.zeros && index == q.zeros->input) {
      input.values = {-q.code_offset(), (1 << q.bits) - 1 - q.code_offset()};
    }
    const int64_t count = ElementCount(input.shape);
    inputs.push_back(draw ? DrawElements(input.dtype, count, random, draw)
                          : UniformElements(input, count, index == 0 ? 1.7 : result, random));
  }
  const int64_t size = SizeOf(p.real);
  RepeatRows(inputs[0], p.m, p.k * SizeOf(problem.dtype()), kPeriod);
  if (p.bias != Matmul::Bias::kNone) RepeatRows(inputs[2], p.m, p.bias_row_stride * size, kPeriod);
  if (p.residual) RepeatRows(inputs[*p.residual], p.m, p.n * size, kPeriod);
  return inputs;
}

}  // namespace

absl::StatusOr<std::vector<Case>> QuantizedCases(const Problem& problem, Device& device,
                                                 std::mt19937_64& random) {
  const Matmul& p = MatmulOf(problem);
  const int64_t period = std::min(p.m, kPeriod);
  std::vector<Case> cases;
  for (const bool exact : {true, false}) {
    const std::vector<Bytes> inputs = DrawInputs(problem, exact, random);
    Bounds bounds(problem.outputs()[0].dtype, {p.batch, p.m, p.n, period});
    int64_t next = 0;
    for (int64_t product = 0; product < p.batch; ++product) {
      for (const Expected& expected :
           ReferenceQuantized(problem, inputs, {product, 0, period, 0, p.n}, exact)) {
        bounds.Set(next++, expected);
      }
    }
    Case& test =
        cases.emplace_back(Case{.name = exact ? "exact values" : "real values",
                                .exact = exact,
                                .checks = {std::bind_front(&Bounds::Check, std::move(bounds))}});
    // No byte is wrong for every element of an integer result, so the two cases differ.
    if (p.activation.kind == Activation::kSqrt || (p.quantized->out && exact))
      test.poison = kFinitePoison;
    HONE_RETURN_IF_ERROR(test.Upload(inputs, device));
  }
  return cases;
}

}  // namespace hone::verify
