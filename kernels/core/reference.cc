#include "kernels/core/reference.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "absl/strings/str_format.h"

namespace hone {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// Adds the output type's rounding to `allowed`.
Expected Stored(DType dtype, double value, double allowed) {
  struct Format {
    double relative, absolute, overflow;
  };
  constexpr Format kFormats[] = {
      {2e-7, 1e-30, 0x1.ffffffp127}, {5e-4, 6e-8, 65520}, {4e-3, 1e-30, 0x1.ffp127}};
  const Format& format = kFormats[static_cast<int>(dtype)];
  if (!std::isfinite(value)) return {value, 0};
  if (std::abs(value) - allowed >= format.overflow) return {std::copysign(kInfinity, value), 0};
  return {value, allowed + format.relative * std::abs(value) + format.absolute,
          std::abs(value) + allowed >= format.overflow};
}

// `sum` is the product's element (i, j), and `size` the same sum over absolute values.
Expected FinishMatmul(const Problem& problem, absl::Span<const Bytes> inputs, int64_t bias_offset,
                      int64_t i, int64_t j, double sum, double size) {
  const Matmul& p = *problem.matmul();
  const int64_t at = bias_offset + i * p.bias_row_stride + j * p.bias_column_stride;
  const double bias = p.bias == Matmul::Bias::kNone
                          ? 0
                          : p.beta * LoadElement(problem.dtype(), inputs[2].data(), at);
  const double x = p.alpha * sum + bias;
  const double factor = std::max(1e-5, p.k * 0x1p-24) + (p.tf32 ? 2e-3 : 0);
  const double error = factor * (std::abs(p.alpha) * size + std::abs(bias));
  if (p.activation.kind == Activation::kIdentity) return Stored(problem.dtype(), x, error);

  const double y = p.activation(x);
  // Within its error of zero, a square root's argument may have either sign.
  if (p.activation.kind == Activation::kSqrt && std::abs(x) < error) {
    return {0, std::sqrt(2 * error) * 1.01 + 2e-6, false, true};
  }
  const double spread =
      std::fmax(std::abs(p.activation(x - error) - y), std::abs(p.activation(x + error) - y));
  return Stored(problem.dtype(), y, std::fmax(spread, 0) + 1e-4 * std::abs(y) + 2e-6);
}

double ElementOfA(const Problem& problem, const Bytes& a, int64_t matrix, int64_t i, int64_t l) {
  const Matmul& p = *problem.matmul();
  return LoadElement(problem.dtype(), a.data(),
                     matrix * p.m * p.k + (p.transpose_a ? l * p.m + i : i * p.k + l));
}

double ElementOfB(const Problem& problem, const Bytes& b, int64_t matrix, int64_t l, int64_t j) {
  const Matmul& p = *problem.matmul();
  return LoadElement(problem.dtype(), b.data(),
                     matrix * p.k * p.n + (p.transpose_b ? j * p.k + l : l * p.n + j));
}

std::vector<Expected> ReferenceMatmul(const Problem& problem, absl::Span<const Bytes> inputs) {
  const Matmul& p = *problem.matmul();
  std::vector<Expected> result;
  std::vector<double> b(p.k * p.n);
  for (int64_t batch = 0; batch < p.batch; ++batch) {
    const Matmul::Offsets at = p.OffsetsOf(batch);
    for (int64_t l = 0; l < p.k; ++l) {
      for (int64_t j = 0; j < p.n; ++j) b[l * p.n + j] = ElementOfB(problem, inputs[1], at.b, l, j);
    }
    for (int64_t i = 0; i < p.m; ++i) {
      std::vector<double> sums(p.n), sizes(p.n);
      for (int64_t l = 0; l < p.k; ++l) {
        const double a = ElementOfA(problem, inputs[0], at.a, i, l);
        for (int64_t j = 0; j < p.n; ++j) {
          sums[j] += a * b[l * p.n + j];
          sizes[j] += std::abs(a * b[l * p.n + j]);
        }
      }
      for (int64_t j = 0; j < p.n; ++j) {
        result.push_back(FinishMatmul(problem, inputs, at.bias, i, j, sums[j], sizes[j]));
      }
    }
  }
  return result;
}

int64_t RowStart(const Softmax& p, int64_t row) {
  return row / p.inner * p.width * p.inner + row % p.inner;
}

}  // namespace

bool Expected::Accepts(double got) const {
  if (std::isnan(got)) return std::isnan(value) || may_be_nan;
  if (std::isinf(got)) return got == value || (may_overflow && (got > 0) == (value > 0));
  return std::abs(got - value) <= allowed;
}

std::vector<Expected> ReferenceSoftmaxRow(const Problem& problem, absl::Span<const Bytes> inputs,
                                          int64_t row) {
  const Softmax& p = *problem.softmax();
  const DType dtype = problem.dtype();
  const double sign = (p.beta > 0) - (p.beta < 0);
  std::vector<double> z(p.width);
  double top = -kInfinity;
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

Expected ReferenceMatmulElement(const Problem& problem, absl::Span<const Bytes> inputs,
                                int64_t index) {
  const Matmul& p = *problem.matmul();
  const int64_t i = index / p.n % p.m, j = index % p.n;
  const Matmul::Offsets at = p.OffsetsOf(index / p.n / p.m);
  double sum = 0, size = 0;
  for (int64_t l = 0; l < p.k; ++l) {
    const double term =
        ElementOfA(problem, inputs[0], at.a, i, l) * ElementOfB(problem, inputs[1], at.b, l, j);
    sum += term;
    size += std::abs(term);
  }
  return FinishMatmul(problem, inputs, at.bias, i, j, sum, size);
}

std::vector<Expected> Reference(const Problem& problem, absl::Span<const Bytes> inputs) {
  if (problem.empty()) return {};
  if (problem.matmul()) return ReferenceMatmul(problem, inputs);
  const Softmax& p = *problem.softmax();
  std::vector<Expected> result(p.rows() * p.width);
  for (int64_t row = 0; row < p.rows(); ++row) {
    const std::vector<Expected> values = ReferenceSoftmaxRow(problem, inputs, row);
    for (int64_t i = 0; i < p.width; ++i) result[RowStart(p, row) + i * p.inner] = values[i];
  }
  return result;
}

absl::Status Compare(DType dtype, absl::Span<const Expected> expected, const Bytes& output) {
  int64_t wrong = 0, first = 0;
  for (int64_t i = 0; i < std::ssize(expected); ++i) {
    if (!expected[i].Accepts(LoadElement(dtype, output.data(), i)) && wrong++ == 0) first = i;
  }
  if (wrong == 0) return absl::OkStatus();
  return absl::DataLossError(absl::StrFormat(
      "%d of %d elements are wrong; element %d is %.9g, but should be %.9g within %.3g", wrong,
      expected.size(), first, LoadElement(dtype, output.data(), first), expected[first].value,
      expected[first].allowed));
}

std::vector<Bytes> RandomInputs(const Problem& problem, std::mt19937_64& random, double spread) {
  const DType dtype = problem.dtype();
  const double low = IsFloat(dtype) ? -spread : LowestOf(dtype) - 0.5;
  const double high = IsFloat(dtype) ? spread : HighestOf(dtype) + 0.5;
  std::vector<Bytes> inputs;
  for (const Input& input : problem.inputs()) {
    Bytes& bytes = inputs.emplace_back(input.bytes);
    for (int64_t i = 0; i < input.bytes / SizeOf(dtype); ++i) {
      StoreElement(dtype, low + (high - low) * 0x1p-53 * (random() >> 11), bytes.data(), i);
    }
  }
  return inputs;
}

}  // namespace hone
