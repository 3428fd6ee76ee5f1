#include "server/handlers/execution.h"

#include <sys/mman.h>

#include <algorithm>
#include <memory>

#include "base/lru_cache.h"
#include "base/status.h"
#include "proto/limits.h"
#include "server/engine/context.h"
#include "server/handlers/conversions.h"
#include "server/handlers/problem_messages.h"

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

// Callers repeat themselves, and working a problem out takes longer than a small kernel.
absl::StatusOr<Problem> Pose(const v1::Operator& op, absl::Span<const GivenTensor> tensors) {
  constexpr size_t kLongestKey = 1024;
  static auto& known = *new LruCache<Problem>(1024);
  std::string key = op.SerializeAsString();
  for (const GivenTensor& tensor : tensors) {
    const auto* dtype = std::get_if<DType>(&tensor.type);
    const size_t facts[] = {key.size(), tensor.operand.size(), tensor.resident,
                            dtype ? 1 + static_cast<size_t>(*dtype) : 0};
    key.append(tensor.operand.data(), tensor.operand.size());
    key.append(reinterpret_cast<const char*>(tensor.shape.data()), 8 * tensor.shape.size());
    key.append(reinterpret_cast<const char*>(facts), sizeof facts);
  }
  key += static_cast<char>(tensors.size());
  const bool is_kept = key.size() <= kLongestKey;
  if (const auto found = is_kept ? known.Find(key) : nullptr) return *found;
  HONE_ASSIGN_OR_RETURN(ProblemSpec spec, FromProto(op));
  if (tensors.empty() && !spec.op().operands.empty())
    return InvalidArgument(spec.op().name, " takes one input or more, not 0");
  HONE_ASSIGN_OR_RETURN(Problem problem, ProblemOnData(std::move(spec), tensors));
  // A problem holds all that was sent for it.
  if (is_kept && !(problem.user() && problem.user()->was_sent)) known.Put(key, problem);
  return problem;
}

}  // namespace

absl::StatusOr<Source> Execution::Resolve(const v1::Tensor& tensor, GivenTensor& given) const {
  given = {.operand = tensor.name(),
           .shape = {tensor.shape().begin(), tensor.shape().end()},
           .resident = tensor.has_handle()};
  if (tensor.dtype() != v1::DTYPE_UNSPECIFIED || !(tensor.has_handle() || tensor.has_step())) {
    HONE_ASSIGN_OR_RETURN(given.type, FromProto(tensor.dtype()));
  }
  const auto complete = [&](DType dtype, const Shape& shape) {
    if (tensor.dtype() == v1::DTYPE_UNSPECIFIED) given.type = dtype;
    if (given.shape.empty()) given.shape = shape;
  };
  if (tensor.has_handle()) {
    HONE_ASSIGN_OR_RETURN(auto resident, engine_.memory().FindTensor(tensor.handle()));
    complete(resident->dtype(), resident->shape());
    return resident;
  }
  if (tensor.has_step()) {
    const StepResult source = {tensor.step(), tensor.step_result()};
    HONE_ASSIGN_OR_RETURN(const TensorSpec* result, FindResult("an input", request_.steps, source));
    complete(result->dtype, result->shape);
    return source;
  }
  return HostBytes(reinterpret_cast<const std::byte*>(tensor.data().data()), tensor.data().size());
}

absl::StatusOr<absl::Span<std::byte>> Execution::Locate(const v1::SharedBytes& place,
                                                        absl::string_view name, int64_t bytes) {
  HONE_ASSIGN_OR_RETURN(auto region, engine_.memory().FindRegion(place.region()));
  const absl::Span<std::byte> whole = regions_.emplace_back(std::move(region))->bytes();
  if (place.offset() < 0 || bytes > std::ssize(whole) - place.offset()) {
    return InvalidArgument(name, " takes ", bytes, " bytes at offset ", place.offset(),
                           ", but its region has ", whole.size(), " bytes");
  }
  return whole.subspan(place.offset(), bytes);
}

absl::Status Execution::AddStep(const v1::Operator& op, const Tensors& inputs,
                                const std::string& config) {
  absl::InlinedVector<GivenTensor, 4> given(inputs.size());
  std::vector<Source> sources(inputs.size());
  for (int i = 0; i < inputs.size(); ++i) {
    HONE_ASSIGN_OR_RETURN(sources[i], Resolve(inputs[i], given[i]));
  }
  HONE_ASSIGN_OR_RETURN(Problem problem, Pose(op, given));
  HONE_RETURN_IF_ERROR(caller_.MayRun(problem));
  for (int i = 0; i < inputs.size(); ++i) {
    if (!inputs[i].has_shared()) continue;
    const TensorSpec& input = problem.inputs()[i];
    HONE_ASSIGN_OR_RETURN(const HostBytes bytes,
                          Locate(inputs[i].shared(), input.name, input.bytes()));
    sources[i] = shared_inputs_.emplace_back(bytes);
  }
  request_.steps.push_back({std::move(problem), config, std::move(sources)});
  return absl::OkStatus();
}

absl::Status Execution::Direct(const v1::Destination& destination) {
  if (destination.has_keep_in_session()) {
    return engine_.memory().CheckSession(destination.keep_in_session());
  }
  int64_t total = 0;
  for (const TensorSpec& result : request_.steps.back().problem.outputs()) {
    if (destination.has_shared()) {
      v1::SharedBytes& shared = *outputs_[shared_outputs_.size()]->mutable_shared() =
          destination.shared();
      shared.set_offset(shared.offset() + total);
      HONE_ASSIGN_OR_RETURN(const absl::Span<std::byte> place,
                            Locate(shared, "the result", result.bytes()));
      if (std::ranges::any_of(shared_inputs_, [&](HostBytes in) { return Overlap(in, place); })) {
        return InvalidArgument("the result would overlap an input in shared memory");
      }
      shared_outputs_.push_back(place.data());
      total += RoundUp(result.bytes(), 64);
    } else if ((total += result.bytes()) > v1::kMaxInlineBytes) {
      return ResourceExhausted("the result would be ", FormatShape(result.shape), ", or ",
                               CeilDiv(total, 1 << 20), " MiB, and the limit for a reply is ",
                               v1::kMaxInlineBytes >> 20,
                               " MiB; keep it on the device and download it");
    }
  }
  if (!destination.has_shared() && caller_.reserve_reply)
    HONE_RETURN_IF_ERROR(caller_.reserve_reply(total));
  request_.output = [this](int64_t bytes) {
    const size_t i = outputs_placed_++;
    return shared_outputs_.empty() ? MakeRoom(*outputs_[i]->mutable_data(), bytes)
                                   : shared_outputs_[i];
  };
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Served>> Execution::Run(const std::string& device, v1::TuneMode tune,
                                                   const v1::Destination& destination,
                                                   v1::Tensor& output, Tensors& others) {
  HONE_ASSIGN_OR_RETURN(request_.tune, FromProto(tune));
  if (request_.tune == TuneMode::kNow) {
    HONE_RETURN_IF_ERROR(caller_.Require(Role::kTune, "--tune now"));
  }
  request_.device = device;
  request_.cancelled = caller_.cancelled;
  for (const TensorSpec& result : request_.steps.back().problem.outputs()) {
    Describe(result, *outputs_.emplace_back(outputs_.empty() ? &output : others.Add()));
  }
  HONE_RETURN_IF_ERROR(Direct(destination));
  HONE_ASSIGN_OR_RETURN(ChainResult result, engine_.ExecuteChain(request_));

  // Nobody would learn their handles.
  if (!result.kept.empty()) HONE_RETURN_IF_ERROR(Cancellation(caller_.cancelled));
  for (size_t i = 0; i < result.kept.size(); ++i) {
    HONE_ASSIGN_OR_RETURN(
        *outputs_[i]->mutable_handle(),
        engine_.memory().Keep(destination.keep_in_session(), std::move(result.kept[i])));
  }
  return std::move(result.steps);
}

}  // namespace hone::server
