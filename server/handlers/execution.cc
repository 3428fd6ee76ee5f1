#include "server/handlers/execution.h"

#include <sys/mman.h>

#include <algorithm>
#include <memory>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "proto/limits.h"
#include "server/handlers/conversions.h"

namespace hone::server {
namespace {

// In small pages, the first touch of a large result takes ten times as long as its kernel.
std::byte* MakeRoom(std::string& data, size_t bytes) {
  constexpr size_t kHugePage = 2 << 20;
  data.reserve(bytes);
  void* start = data.data();
  if (size_t rest = bytes; std::align(kHugePage, kHugePage, start, rest)) {
    madvise(start, rest / kHugePage * kHugePage, MADV_HUGEPAGE);
  }
  data.resize(bytes);
  return reinterpret_cast<std::byte*>(data.data());
}

}  // namespace

absl::StatusOr<Execution::Operand> Execution::Resolve(const v1::Tensor& tensor) const {
  Operand operand = {
      tensor.dtype(),
      {tensor.shape().begin(), tensor.shape().end()},
      HostBytes(reinterpret_cast<const std::byte*>(tensor.data().data()), tensor.data().size())};
  const auto complete = [&](DType dtype, const Shape& shape) {
    if (operand.dtype == v1::DTYPE_UNSPECIFIED) operand.dtype = ToProto(dtype);
    if (operand.shape.empty()) operand.shape = shape;
  };
  if (tensor.has_handle()) {
    HONE_ASSIGN_OR_RETURN(auto resident, engine_.memory().FindTensor(tensor.handle()));
    complete(resident->dtype(), resident->shape());
    operand.source = std::move(resident);
  } else if (tensor.has_step()) {
    if (tensor.step() < 0 || tensor.step() >= std::ssize(request_.steps)) {
      return absl::InvalidArgumentError(absl::StrCat(
          "an input is the result of step ", tensor.step(), ", which is not an earlier step"));
    }
    const Problem& earlier = request_.steps[tensor.step()].problem;
    complete(earlier.dtype(), earlier.output_shape());
    operand.source = StepResult{tensor.step()};
  }
  return operand;
}

absl::StatusOr<absl::Span<std::byte>> Execution::Locate(const v1::SharedBytes& place,
                                                        absl::string_view name, int64_t bytes) {
  HONE_ASSIGN_OR_RETURN(auto region, engine_.memory().FindRegion(place.region()));
  const absl::Span<std::byte> whole = regions_.emplace_back(std::move(region))->bytes();
  if (place.offset() < 0 || bytes > std::ssize(whole) - place.offset()) {
    return absl::InvalidArgumentError(absl::StrCat(name, " takes ", bytes, " bytes at offset ",
                                                   place.offset(), ", but its region has ",
                                                   whole.size(), " bytes"));
  }
  return whole.subspan(place.offset(), bytes);
}

absl::Status Execution::AddStep(const v1::Operator& op, const Tensors& inputs,
                                const std::string& config) {
  v1::DType dtype = v1::DTYPE_F32;
  std::vector<Shape> shapes;
  std::vector<Source> sources;
  for (const v1::Tensor& input : inputs) {
    HONE_ASSIGN_OR_RETURN(Operand operand, Resolve(input));
    if (shapes.empty()) dtype = operand.dtype;
    if (operand.dtype != dtype) {
      return absl::InvalidArgumentError(
          absl::StrCat("inputs[", shapes.size(), "] is ", v1::DType_Name(operand.dtype),
                       " and inputs[0] is ", v1::DType_Name(dtype), ", but all must be alike"));
    }
    shapes.push_back(std::move(operand.shape));
    sources.push_back(std::move(operand.source));
  }
  HONE_ASSIGN_OR_RETURN(
      Problem problem,
      ProblemOnData(op, dtype, std::move(shapes), inputs.size() > 1 && inputs[1].has_handle()));
  for (int i = 0; i < inputs.size(); ++i) {
    if (!inputs[i].has_shared()) continue;
    const Input& input = problem.inputs()[i];
    HONE_ASSIGN_OR_RETURN(const HostBytes bytes,
                          Locate(inputs[i].shared(), input.name, input.bytes));
    sources[i] = shared_inputs_.emplace_back(bytes);
  }
  request_.steps.push_back({std::move(problem), config, std::move(sources)});
  return absl::OkStatus();
}

absl::Status Execution::Direct(const v1::Destination& destination, v1::Tensor& output) {
  const Problem& problem = last_problem();
  if (destination.has_keep_in_session()) {
    return engine_.memory().CheckSession(destination.keep_in_session());
  }
  if (destination.has_shared()) {
    HONE_ASSIGN_OR_RETURN(const absl::Span<std::byte> place,
                          Locate(destination.shared(), "the result", problem.output_bytes()));
    if (std::ranges::any_of(shared_inputs_, [&](HostBytes in) { return Overlap(in, place); })) {
      return absl::InvalidArgumentError("the result would overlap an input in shared memory");
    }
    *output.mutable_shared() = destination.shared();
    request_.output = [data = place.data()](int64_t) { return data; };
    return absl::OkStatus();
  }
  if (problem.output_bytes() > v1::kMaxInlineBytes) {
    return absl::ResourceExhaustedError(absl::StrCat(
        "the result would be ", FormatShape(problem.output_shape()), ", or ",
        CeilDiv(problem.output_bytes(), 1 << 20), " MiB, and the limit for a reply is ",
        v1::kMaxInlineBytes >> 20, " MiB; keep it on the device and download it"));
  }
  if (caller_.reserve_reply) HONE_RETURN_IF_ERROR(caller_.reserve_reply(problem.output_bytes()));
  request_.output = [&output](int64_t bytes) { return MakeRoom(*output.mutable_data(), bytes); };
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Served>> Execution::Run(const std::string& device, v1::TuneMode tune,
                                                   const v1::Destination& destination,
                                                   v1::Tensor& output) {
  HONE_ASSIGN_OR_RETURN(request_.tune, FromProto(tune));
  if (request_.tune == TuneMode::kNow) {
    HONE_RETURN_IF_ERROR(caller_.Require(Role::kTune, "--tune now"));
  }
  request_.device = device;
  request_.cancelled = caller_.cancelled;
  HONE_RETURN_IF_ERROR(Direct(destination, output));
  HONE_ASSIGN_OR_RETURN(ChainResult result, engine_.ExecuteChain(request_));

  const Problem& problem = last_problem();
  output.set_dtype(ToProto(problem.dtype()));
  output.mutable_shape()->Assign(problem.output_shape().begin(), problem.output_shape().end());
  if (result.kept) {
    // Nobody would learn its handle.
    if (caller_.cancelled && caller_.cancelled()) return absl::CancelledError("cancelled");
    HONE_ASSIGN_OR_RETURN(
        *output.mutable_handle(),
        engine_.memory().Keep(destination.keep_in_session(), std::move(result.kept)));
  }
  return std::move(result.steps);
}

}  // namespace hone::server
