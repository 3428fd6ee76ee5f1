#include "kernels/core/verify/case.h"

#include "base/status.h"
#include "kernels/core/problem.h"

namespace hone {

std::vector<Bytes> RandomInputs(const Problem& problem, std::mt19937_64& random, double spread) {
  std::vector<Bytes> inputs;
  for (const TensorSpec& input : problem.inputs()) {
    const auto [least, most] = input.Range(spread);
    const double margin = IsFloat(input.dtype) ? 0 : 0.499;
    const double low = least - margin, width = most - least + 2 * margin;
    Bytes& bytes = inputs.emplace_back(input.bytes());
    for (size_t i = 0; i < bytes.size() / SizeOf(input.dtype); ++i) {
      StoreElement(input.dtype, low + width * 0x1p-53 * (random() >> 11), bytes.data(), i);
    }
  }
  return inputs;
}

namespace verify {

absl::Status Case::Upload(absl::Span<const Bytes> data, Device& device) {
  for (const Bytes& input : data) {
    HONE_ASSIGN_OR_RETURN(inputs.emplace_back(), device.Upload(input));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Case>> RandomCases(const Problem& problem, Device& device,
                                              std::mt19937_64& random) {
  std::vector<Case> cases(1);
  cases[0].name = "random values";
  const std::vector<Bytes> inputs = RandomInputs(problem, random);
  HONE_RETURN_IF_ERROR(cases[0].Upload(inputs, device));
  std::vector<std::vector<Expected>> results = problem.op().reference(problem, inputs);
  for (size_t i = 0; i < results.size(); ++i) {
    const DType dtype = problem.outputs()[i].dtype;
    cases[0].checks.emplace_back([dtype, expected = std::move(results[i])](const Buffer& output) {
      Bytes got(output.size());
      HONE_RETURN_IF_ERROR(output.Read(0, absl::MakeSpan(got)));
      return Compare(dtype, expected, got);
    });
  }
  return cases;
}

}  // namespace verify
}  // namespace hone
