#include "kernels/matmul/quantized/reference.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "kernels/core/verify/elements.h"
#include "kernels/matmul/reference.h"

namespace hone {
namespace {

constexpr int64_t kStrip = 32;  // columns that are worked out together
using Strip = std::array<double, kStrip>;

struct Totals {
  std::vector<Strip> sums, sizes;  // for each row, of the terms and of their absolute values
  Strip squares = {};              // of the weights
};

// `a` has real values, and `rows` rows of k.
Totals Multiply(const Problem& problem, absl::Span<const Bytes> inputs,
                const std::vector<double>& a, int64_t rows, int64_t column, int64_t count) {
  const Matmul& p = MatmulOf(problem);
  const Quantized q = *p.quantized;
  const auto load = [&](const Quantized::Table& table, int64_t group, int64_t j) {
    return LoadElement(problem.inputs()[table.input].dtype, inputs[table.input].data(),
                       table.At(group, column + j));
  };
  Totals totals = {std::vector<Strip>(rows), std::vector<Strip>(rows)};
  Strip scales = {}, zeros = {}, weights = {};
  for (int64_t l = 0; l < p.k; ++l) {
    for (int64_t j = 0; j < count && l % q.group == 0; ++j) {
      scales[j] = load(q.scales, l / q.group, j);
      if (q.zeros) zeros[j] = load(*q.zeros, l / q.group, j);
    }
    for (int64_t j = 0; j < count; ++j) {
      weights[j] = scales[j] * (q.Code(inputs[1].data(), l, column + j) - zeros[j]);
      totals.squares[j] += weights[j] * weights[j];
    }
    for (int64_t i = 0; i < rows; ++i) {
      const double factor = a[i * p.k + l];
      for (int64_t j = 0; j < kStrip; ++j) {
        totals.sums[i][j] += factor * weights[j];
        totals.sizes[i][j] += std::abs(factor * weights[j]);
      }
    }
  }
  return totals;
}

Expected Requantized(const Expected& real, DType dtype, const Quantization& out) {
  if (std::isnan(real.value) || real.may_be_nan) return {0, 255};
  const double code = real.value / out.scale + out.zero_point;
  return {std::clamp<double>(code, LowestOf(dtype), HighestOf(dtype)),
          0.501 + real.allowed / out.scale};
}

}  // namespace

std::vector<Expected> ReferenceQuantized(const Problem& problem, absl::Span<const Bytes> inputs,
                                         const ResultPart& part, bool exact) {
  const Matmul& p = MatmulOf(problem);
  const Quantized& q = *p.quantized;
  const Quantization meaning = q.a.value_or(Quantization());
  const int64_t first = (p.OffsetsOf(part.product).a * p.m + part.row) * p.k;
  std::vector<double> a(part.rows * p.k), largest(part.rows);
  for (int64_t at = 0; at < std::ssize(a); ++at) {
    a[at] = meaning.scale *
            (LoadElement(problem.dtype(), inputs[0].data(), first + at) - meaning.zero_point);
    largest[at / p.k] = std::max(largest[at / p.k], std::abs(a[at]));
  }
  Matmul shallow = p;
  shallow.k = 0;

  std::vector<Expected> results(part.rows * part.columns);
  const auto finish = [&](const Totals& totals, int64_t i, int64_t j) {
    const double sum = totals.sums[i][j % kStrip], size = totals.sizes[i][j % kStrip];
    const double typical = largest[i] * std::sqrt(totals.squares[j % kStrip]);
    const auto [bias, residual] =
        AddendsOf(problem, inputs, part.product, part.row + i, part.column + j);
    if (exact)
      return FinishMatmul(shallow, p.real, sum, std::abs(sum) + 4 * typical, bias, residual);
    // Each weight may be rounded. For A's rounding, this is seven deviations of the sum of errors.
    const double slack = Stored(p.real, 1, 0).allowed * size + (q.rounds_a ? typical * 2 / 127 : 0);
    return FinishMatmul(p, p.real, sum, size, bias, residual, slack);
  };
  const double cost = (3.0 + part.rows) * kStrip * p.k;
  verify::ParallelRanges(CeilDiv(part.columns, kStrip), cost, [&](int64_t begin, int64_t end) {
    for (int64_t left = begin * kStrip; left < end * kStrip; left += kStrip) {
      const int64_t count = std::min(kStrip, part.columns - left);
      const Totals totals = Multiply(problem, inputs, a, part.rows, part.column + left, count);
      for (int64_t i = 0; i < part.rows; ++i) {
        for (int64_t j = left; j < left + count; ++j) {
          const Expected real = finish(totals, i, j);
          results[i * part.columns + j] = q.out ? Requantized(real, problem.dtype(), *q.out) : real;
        }
      }
    }
  });
  return results;
}

}  // namespace hone
