#include "kernels/matmul/reference.h"

#include <algorithm>
#include <cmath>

#include "kernels/matmul/quantized/reference.h"

namespace hone {
namespace {

double ElementOfA(const Problem& problem, const Bytes& a, int64_t matrix, int64_t i, int64_t l) {
  const Matmul& p = MatmulOf(problem);
  return LoadElement(problem.dtype(), a.data(),
                     matrix * p.m * p.k + (p.transpose_a ? l * p.m + i : i * p.k + l));
}

double ElementOfB(const Problem& problem, const Bytes& b, int64_t matrix, int64_t l, int64_t j) {
  const Matmul& p = MatmulOf(problem);
  return LoadElement(problem.dtype(), b.data(),
                     matrix * p.k * p.n + (p.transpose_b ? j * p.k + l : l * p.n + j));
}

// Element (i, j) of that product of the batch.
Expected FinishElement(const Problem& problem, absl::Span<const Bytes> inputs, int64_t batch,
                       int64_t i, int64_t j, double sum, double size) {
  const auto [bias, residual] = AddendsOf(problem, inputs, batch, i, j);
  return FinishMatmul(MatmulOf(problem), problem.dtype(), sum, size, bias, residual);
}

}  // namespace

std::pair<double, double> AddendsOf(const Problem& problem, absl::Span<const Bytes> inputs,
                                    int64_t product, int64_t i, int64_t j) {
  const Matmul& p = MatmulOf(problem);
  const int64_t at = p.OffsetsOf(product).bias + i * p.bias_row_stride + j * p.bias_column_stride;
  return {p.bias == Matmul::Bias::kNone ? 0 : LoadElement(p.real, inputs[2].data(), at),
          p.residual
              ? LoadElement(p.real, inputs[*p.residual].data(), (product * p.m + i) * p.n + j)
              : 0};
}

Expected FinishMatmul(const Matmul& p, DType dtype, double sum, double size, double bias,
                      double residual, double slack) {
  const double x = p.alpha * sum + p.beta * bias;
  const double factor = std::max(1e-5, p.k * 0x1p-24) + (p.tf32 ? 2e-3 : 0);
  const double error =
      factor * (std::abs(p.alpha) * size + std::abs(p.beta * bias)) + std::abs(p.alpha) * slack;
  // The last sum is rounded to f32.
  const auto stored = [&](double y, double allowed) {
    return Stored(dtype, y + residual,
                  residual == 0 ? allowed : allowed + 0x1p-23 * std::abs(y + residual));
  };
  if (p.activation.kind == Activation::kIdentity) return stored(x, error);

  const double y = p.activation(x);
  // Within its error of zero, a square root's argument may have either sign.
  if (p.activation.kind == Activation::kSqrt && std::abs(x) < error) {
    return {residual, std::sqrt(2 * error) * 1.01 + 2e-6 + 0x1p-7 * std::abs(residual), false,
            true};
  }
  // A wide error can span a dip such as GELU's, which its ends would not show.
  const int points = error > 0.1 ? 16 : 1;
  double spread = 0;
  for (int i = -points; i <= points; ++i) {
    if (i != 0) spread = std::fmax(spread, std::abs(p.activation(x + error * i / points) - y));
  }
  return stored(y, spread + 1e-4 * std::abs(y) + 2e-6);
}

Expected ReferenceMatmulElement(const Problem& problem, absl::Span<const Bytes> inputs,
                                int64_t index) {
  const Matmul& p = MatmulOf(problem);
  const int64_t i = index / p.n % p.m, j = index % p.n;
  if (p.quantized) return ReferenceQuantized(problem, inputs, {index / p.n / p.m, i, 1, j, 1})[0];
  const Matmul::Offsets at = p.OffsetsOf(index / p.n / p.m);
  double sum = 0, size = 0;
  for (int64_t l = 0; l < p.k; ++l) {
    const double term =
        ElementOfA(problem, inputs[0], at.a, i, l) * ElementOfB(problem, inputs[1], at.b, l, j);
    sum += term;
    size += std::abs(term);
  }
  return FinishElement(problem, inputs, index / p.n / p.m, i, j, sum, size);
}

std::vector<std::vector<Expected>> ReferenceMatmul(const Problem& problem,
                                                   absl::Span<const Bytes> inputs) {
  const Matmul& p = MatmulOf(problem);
  std::vector<Expected> result;
  if (problem.empty()) return {result};
  if (p.quantized) {
    for (int64_t batch = 0; batch < p.batch; ++batch) {
      std::ranges::copy(ReferenceQuantized(problem, inputs, {batch, 0, p.m, 0, p.n}),
                        std::back_inserter(result));
    }
    return {std::move(result)};
  }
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
        result.push_back(FinishElement(problem, inputs, batch, i, j, sums[j], sizes[j]));
      }
    }
  }
  return {std::move(result)};
}

}  // namespace hone
