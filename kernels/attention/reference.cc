#include "kernels/attention/reference.h"

#include <cmath>

#include "kernels/core/verify/elements.h"

namespace hone {

std::vector<Expected> ReferenceAttentionRow(const Problem& problem, absl::Span<const Bytes> inputs,
                                            int64_t b, int64_t h, int64_t i) {
  const Attention& a = AttentionOf(problem);
  const DType dtype = problem.dtype();
  const auto decode = [&](size_t input, int64_t at, std::vector<float>& row) {
    verify::Decode(dtype, inputs[input].data() + at * SizeOf(dtype), absl::MakeSpan(row));
  };
  const auto length = static_cast<int64_t>(
      a.lengths ? LoadElement(DType::kI32, inputs[*a.lengths].data(), b) : a.keys);
  std::vector<float> query(a.depth), key(a.depth), value(a.value_depth);
  decode(0, a.q.At(b, h, i), query);

  std::vector<double> scores(a.EndOfKeys(i, length));
  double top = -HUGE_VAL, score_error = 0;
  for (int64_t j = 0; j < std::ssize(scores); ++j) {
    const double mask = !a.mask
                            ? 0
                            : LoadElement(problem.inputs()[*a.mask].dtype, inputs[*a.mask].data(),
                                          a.mask_strides.At(b, h, i) + j * a.mask_strides.column);
    decode(1, a.k.At(b, h / a.group(), j), key);
    double sum = 0, size = 0;
    for (int64_t l = 0; l < a.depth; ++l) {
      sum += double{query[l]} * key[l];
      size += std::abs(double{query[l]} * key[l]);
    }
    scores[j] = a.scale * sum + (a.mask_is_bool ? 0 : mask);
    if (a.mask_is_bool && mask == 0) scores[j] = -HUGE_VAL;
    top = std::fmax(top, scores[j]);
    score_error = std::fmax(score_error, 2e-6 * std::abs(a.scale) * size);
  }

  // A score that a mask has made huge is rounded more coarsely.
  const bool sees_none = top == -HUGE_VAL;
  if (!sees_none) score_error += 0x1p-23 * std::abs(top);
  std::vector<double> sums(a.value_depth), sizes(a.value_depth);
  double total = 0;
  for (int64_t j = 0; j < std::ssize(scores); ++j) {
    if (scores[j] == -HUGE_VAL) continue;
    const double weight = std::exp(scores[j] - top);
    total += weight;
    decode(2, a.v.At(b, h / a.group(), j), value);
    for (int64_t l = 0; l < a.value_depth; ++l) {
      sums[l] += weight * value[l];
      sizes[l] += weight * std::abs(value[l]);
    }
  }
  if (total == 0) total = 1;
  const double factor = 2e-4 + 2 * Stored(dtype, 1, 0).allowed + 2 * score_error;
  std::vector<Expected> row;
  for (int64_t l = 0; l < a.value_depth; ++l)
    row.push_back(Stored(dtype, sums[l] / total, factor * sizes[l] / total + 1e-6));
  return row;
}

std::vector<std::vector<Expected>> ReferenceAttention(const Problem& problem,
                                                      absl::Span<const Bytes> inputs) {
  const Attention& a = AttentionOf(problem);
  std::vector<Expected> result(ElementCount(problem.outputs()[0].shape));
  for (int64_t row = 0; row < a.batch * a.heads * a.queries; ++row) {
    const int64_t b = row / a.queries / a.heads, h = row / a.queries % a.heads, i = row % a.queries;
    std::ranges::copy(ReferenceAttentionRow(problem, inputs, b, h, i), &result[a.y.At(b, h, i)]);
  }
  return {std::move(result)};
}

}  // namespace hone
