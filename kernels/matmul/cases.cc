// Matmul is checked twice: every element on small integers, which finds misplaced and missing
// terms, and a sample on real values, which finds lost precision.

#include <algorithm>
#include <cmath>
#include <functional>

#include "base/status.h"
#include "kernels/core/verify/bounds.h"
#include "kernels/core/verify/case.h"
#include "kernels/core/verify/elements.h"
#include "kernels/matmul/quantized/reference.h"
#include "kernels/matmul/reference.h"

namespace hone::verify {
namespace {

// Elements of the result, in runs that each take one read.
struct Sample {
  absl::Status Check(const Buffer& output) const {
    Bytes run(length * SizeOf(dtype));
    for (size_t i = 0; i < starts.size(); ++i) {
      HONE_RETURN_IF_ERROR(output.Read(starts[i] * SizeOf(dtype), absl::MakeSpan(run)));
      for (int64_t j = 0; j < length; ++j) {
        const Expected& want = expected[i * length + j];
        const double got = LoadElement(dtype, run.data(), j);
        if (!want.Accepts(got)) return WrongElement(starts[i] + j, got, want.value);
      }
    }
    return absl::OkStatus();
  }

  DType dtype;
  int64_t length = 0;
  std::vector<int64_t> starts;
  std::vector<Expected> expected;
};

Sample DrawSample(const Problem& problem, const std::vector<Bytes>& inputs,
                  std::mt19937_64& random) {
  constexpr int64_t kRuns = 24;
  constexpr int64_t kProducts = 1 << 21;
  const int64_t k = MatmulOf(problem).k;
  const int64_t total = ElementCount(problem.outputs()[0].shape);
  const int64_t count = std::clamp<int64_t>(kProducts / (k + 1), 4 * kRuns, 8192);

  Sample sample{.dtype = problem.dtype(), .length = total, .starts = {0}};
  if (count < total) {
    sample.length = count / kRuns;
    const int64_t last = total - sample.length;
    sample.starts.push_back(last);
    while (sample.starts.size() < kRuns) sample.starts.push_back(random() % last);
  }
  sample.expected.resize(sample.starts.size() * sample.length);
  ParallelRanges(sample.expected.size(), 10.0 * k, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const int64_t index = sample.starts[i / sample.length] + i % sample.length;
      sample.expected[i] = ReferenceMatmulElement(problem, inputs, index);
    }
  });
  return sample;
}

// Scaled so that results are of order one, where activations bend.
std::vector<Bytes> DrawReals(const Problem& problem, std::mt19937_64& random) {
  const Matmul& matmul = MatmulOf(problem);
  const double gain = std::abs(matmul.alpha) * std::sqrt(matmul.k);
  const double spread = std::clamp(std::sqrt(6 / gain), 0.05, 4.0);
  std::vector<Bytes> inputs;
  for (const TensorSpec& input : problem.inputs()) {
    inputs.push_back(
        UniformElements(input, ElementCount(input.shape), inputs.size() < 2 ? spread : 1, random));
  }
  return inputs;
}

}  // namespace

absl::StatusOr<std::vector<Case>> MatmulCases(const Problem& problem, Device& device,
                                              std::mt19937_64& random) {
  if (MatmulOf(problem).quantized) return QuantizedCases(problem, device, random);
  std::vector<Case> cases(2);
  HONE_ASSIGN_OR_RETURN(cases[0], IntegerProductCase(problem, device, random));
  const std::vector<Bytes> reals = DrawReals(problem, random);
  cases[1] = {.name = "real values",
              .checks = {std::bind_front(&Sample::Check, DrawSample(problem, reals, random))}};
  HONE_RETURN_IF_ERROR(cases[1].Upload(reals, device));

  const bool nan_is_right = MatmulOf(problem).activation.kind == Activation::kSqrt;
  for (Case& test : cases) test.poison = nan_is_right ? kFinitePoison : kNanPoison;
  return cases;
}

}  // namespace hone::verify
