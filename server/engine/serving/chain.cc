#include "server/engine/serving/chain.h"

#include "base/status.h"
#include "kernels/core/problem_data.h"

namespace hone {

bool Overlap(HostBytes a, HostBytes b) {
  constexpr std::less<> kBefore;
  return !a.empty() && !b.empty() && kBefore(a.begin(), b.end()) && kBefore(b.begin(), a.end());
}

absl::Status CheckByteCount(absl::string_view name, const TensorSpec& tensor, int64_t given) {
  if (given == tensor.bytes()) return absl::OkStatus();
  return InvalidArgument(name, " is ", FormatShape(tensor.shape), " ", NameOf(tensor.dtype),
                         ", which is ", tensor.bytes(), " bytes, but ", given, " bytes were given");
}

absl::StatusOr<const TensorSpec*> FindResult(absl::string_view name, absl::Span<const Step> earlier,
                                             StepResult result) {
  if (result.index < 0 || result.index >= std::ssize(earlier)) {
    return InvalidArgument(name, " is the result of step ", result.index,
                           ", which is not an earlier step");
  }
  const std::vector<TensorSpec>& outputs = earlier[result.index].problem.outputs();
  if (result.result >= 0 && result.result < std::ssize(outputs)) return &outputs[result.result];
  return InvalidArgument("step ", result.index, " has no result ", result.result);
}

absl::Status CheckSources(absl::Span<const Step> steps, size_t index) {
  const Problem& problem = steps[index].problem;
  const std::vector<Source>& sources = steps[index].inputs;
  const auto refuse = [&](const auto&... parts) {
    return InvalidArgument(problem.op().name, ": ", parts...);
  };
  if (sources.size() != problem.inputs().size()) {
    return refuse("this problem has ", problem.inputs().size(), " inputs, and ", sources.size(),
                  " were given");
  }
  if (const absl::Status meant = CheckMeaning(problem); !meant.ok()) return refuse(meant.message());
  for (size_t i = 0; i < sources.size(); ++i) {
    const TensorSpec& input = problem.inputs()[i];
    DType dtype = input.dtype;
    int64_t bytes = 0;
    if (const auto* host = std::get_if<HostBytes>(&sources[i])) {
      bytes = std::ssize(*host);
    } else if (const auto* earlier = std::get_if<StepResult>(&sources[i])) {
      const auto result = FindResult(input.name, steps.first(index), *earlier);
      if (!result.ok()) return refuse(result.status().message());
      dtype = (*result)->dtype;
      bytes = (*result)->bytes();
    } else {
      const ResidentTensor& tensor = *std::get<std::shared_ptr<const ResidentTensor>>(sources[i]);
      dtype = tensor.dtype();
      bytes = tensor.buffer().size();
    }
    if (!ServesAs(dtype, input.dtype)) {
      return refuse(input.name, " holds ", NameOf(dtype), ", but the dtype of the call is ",
                    NameOf(input.dtype));
    }
    if (const absl::Status fits = CheckByteCount(input.name, input, bytes); !fits.ok())
      return refuse(fits.message());
  }
  return absl::OkStatus();
}

absl::Status InStep(const absl::Status& status, size_t index, size_t steps) {
  if (status.ok() || steps == 1) return status;
  return absl::Status(status.code(), absl::StrCat("step ", index, ": ", status.message()));
}

}  // namespace hone
