#include "kernels/softmax/reference.h"

#include <algorithm>
#include <cmath>

namespace hone {
namespace {

int64_t RowStart(const Softmax& p, int64_t row) {
  return row / p.inner * p.width * p.inner + row % p.inner;
}

}  // namespace

std::vector<Expected> ReferenceSoftmaxRow(const Problem& problem, absl::Span<const Bytes> inputs,
                                          int64_t row) {
  const Softmax& p = SoftmaxOf(problem);
  const DType dtype = problem.dtype();
  const double sign = (p.beta > 0) - (p.beta < 0);
  std::vector<double> z(p.width);
  double top = -HUGE_VAL;
  for (int64_t i = 0; i < p.width; ++i) {
    z[i] = sign * LoadElement(dtype, inputs[0].data(), RowStart(p, row) + i * p.inner);
    top = std::max(top, z[i]);
  }
  double sum = 0;
  for (double& exponent : z) {
    exponent = std::abs(p.beta) * (exponent - top);
    sum += std::exp(exponent);
  }
  const double log_sum = std::log(sum);

  std::vector<Expected> result;
  result.reserve(p.width);
  for (double exponent : z) {
    const double y = p.log ? exponent - log_sum : std::exp(exponent - log_sum);
    if (IsFloat(dtype)) {
      result.push_back(Stored(dtype, y, p.log ? 1e-4 + 1e-5 * std::abs(y) : 1e-4 * y));
    } else {
      const double steps = std::nearbyint(y / p.output.scale) + p.output.zero_point;
      result.push_back({std::clamp<double>(steps, LowestOf(dtype), HighestOf(dtype)), 1});
    }
  }
  return result;
}

std::vector<std::vector<Expected>> ReferenceSoftmax(const Problem& problem,
                                                    absl::Span<const Bytes> inputs) {
  const Softmax& p = SoftmaxOf(problem);
  std::vector<Expected> result(p.rows() * p.width);
  for (int64_t row = 0; row < p.rows() && !problem.empty(); ++row) {
    const std::vector<Expected> values = ReferenceSoftmaxRow(problem, inputs, row);
    for (int64_t i = 0; i < p.width; ++i) result[RowStart(p, row) + i * p.inner] = values[i];
  }
  return {std::move(result)};
}

}  // namespace hone
