#include "server/engine/serving/chain.h"

#include "absl/strings/str_cat.h"

namespace hone {

bool Overlap(HostBytes a, HostBytes b) {
  constexpr std::less<> kBefore;
  return !a.empty() && !b.empty() && kBefore(a.begin(), b.end()) && kBefore(b.begin(), a.end());
}

absl::Status CheckByteCount(absl::string_view name, const Shape& shape, DType dtype,
                            int64_t given) {
  const int64_t needed = ElementCount(shape) * SizeOf(dtype);
  if (given == needed) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat(name, " is ", FormatShape(shape), " ",
                                                 NameOf(dtype), ", which is ", needed,
                                                 " bytes, but ", given, " bytes were given"));
}

absl::Status CheckSources(absl::Span<const Step> steps, size_t index) {
  const Problem& problem = steps[index].problem;
  const std::vector<Source>& sources = steps[index].inputs;
  const auto refuse = [&](const auto&... parts) {
    return absl::InvalidArgumentError(absl::StrCat(problem.op_name(), ": ", parts...));
  };
  if (sources.size() != problem.inputs().size()) {
    return refuse("this problem has ", problem.inputs().size(), " inputs, and ", sources.size(),
                  " were given");
  }
  // A default would silently give real data the wrong meaning.
  const auto* softmax = std::get_if<SoftmaxSpec>(&problem.spec().op);
  if (softmax && !IsFloat(problem.dtype()) && !softmax->scale && !softmax->frac_bits) {
    const bool fixed_point = problem.dtype() == DType::kQs8 || problem.dtype() == DType::kQs16;
    return refuse(NameOf(problem.dtype()), " data needs ", fixed_point ? "--frac-bits" : "--scale");
  }
  for (size_t i = 0; i < sources.size(); ++i) {
    const Input& input = problem.inputs()[i];
    DType dtype = problem.dtype();
    int64_t bytes = 0;
    if (const auto* host = std::get_if<HostBytes>(&sources[i])) {
      bytes = std::ssize(*host);
    } else if (const auto* earlier = std::get_if<StepResult>(&sources[i])) {
      if (earlier->index < 0 || earlier->index >= static_cast<int64_t>(index)) {
        return refuse(input.name, " is the result of step ", earlier->index,
                      ", which is not an earlier step");
      }
      dtype = steps[earlier->index].problem.dtype();
      bytes = steps[earlier->index].problem.output_bytes();
    } else {
      const ResidentTensor& tensor = *std::get<std::shared_ptr<const ResidentTensor>>(sources[i]);
      dtype = tensor.dtype();
      bytes = tensor.buffer().size();
    }
    if (dtype != problem.dtype()) {
      return refuse(input.name, " holds ", NameOf(dtype), ", but the dtype of the call is ",
                    NameOf(problem.dtype()));
    }
    if (const absl::Status fits = CheckByteCount(input.name, input.shape, dtype, bytes);
        !fits.ok()) {
      return refuse(fits.message());
    }
  }
  return absl::OkStatus();
}

absl::Status InStep(const absl::Status& status, size_t index, size_t steps) {
  if (status.ok() || steps == 1) return status;
  return absl::Status(status.code(), absl::StrCat("step ", index, ": ", status.message()));
}

}  // namespace hone
