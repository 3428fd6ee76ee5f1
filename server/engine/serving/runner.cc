#include "server/engine/serving/runner.h"

#include <cstdint>

#include "base/status.h"
#include "kernels/core/catalog.h"

namespace hone {
namespace {

bool CanBorrow(const Step& step, const Decision& decision, const std::byte* data, DType dtype) {
  if (step.problem.user()) return true;  // it is only copied, to and from a worker
  return decision.managed->info().backend == Backend::kCpu &&
         reinterpret_cast<uintptr_t>(data) % SizeOf(dtype) == 0;
}

// For each step, the last one that reads its result, or else itself.
std::vector<size_t> LastUses(absl::Span<const Step> steps) {
  std::vector<size_t> last(steps.size());
  for (size_t i = 0; i < steps.size(); ++i) {
    last[i] = i;
    for (const Source& source : steps[i].inputs) {
      if (const auto* earlier = std::get_if<StepResult>(&source)) last[earlier->index] = i;
    }
  }
  return last;
}

// A plan holds the values that a cache key leaves out, so it belongs to the whole problem.
std::string PlanKey(const Problem& problem, const Decision& decision, bool to_enqueue) {
  return absl::StrCat(to_enqueue, problem.identity(), decision.choice.device, " ",
                      decision.choice.config);
}

}  // namespace

absl::StatusOr<std::shared_ptr<Runner::KeptPlan>> Runner::PlanFor(const Problem& problem,
                                                                  const Decision& decision,
                                                                  bool to_enqueue) {
  const auto make = [&]() -> absl::StatusOr<std::shared_ptr<KeptPlan>> {
    // A GPU's compiler runs on the cores that a CPU tuning is timing.
    const Lease::Hold cores = context_.devices.cpu().lease->Serve();
    auto made = std::make_shared<KeptPlan>();
    HONE_ASSIGN_OR_RETURN(made->plan,
                          MakePlan(problem, decision.config, *decision.managed->device));
    if (to_enqueue) HONE_RETURN_IF_ERROR(made->plan->ReadyToEnqueue());
    made->preparation = made->plan->preparation();
    return made;
  };
  return plans_.Get(PlanKey(problem, decision, to_enqueue), make);
}

absl::StatusOr<std::shared_ptr<const Plan>> Runner::PlanToEnqueue(const Problem& problem,
                                                                  const Decision& decision) {
  HONE_ASSIGN_OR_RETURN(const std::shared_ptr<KeptPlan> kept, PlanFor(problem, decision, true));
  return std::shared_ptr<const Plan>(kept, kept->plan.get());
}

absl::StatusOr<double> Runner::RunPlan(const Problem& problem, const Decision& decision,
                                       Operands& operands, const Constants& constants) {
  const auto run = [&]() -> absl::StatusOr<double> {
    HONE_ASSIGN_OR_RETURN(const std::shared_ptr<KeptPlan> kept, PlanFor(problem, decision, false));
    std::shared_ptr<const Buffer> packed;
    if (constants.first != nullptr && !kept->preparation.layout.empty()) {
      Plan::Preparation preparation = kept->preparation;
      preparation.layout += constants.others;
      HONE_ASSIGN_OR_RETURN(packed, constants.first->PackedFor(*kept->plan, preparation, operands));
    }
    operands.prepared = packed.get();
    HONE_RETURN_IF_ERROR(memory_.Of(decision.choice.device)
                             .ChargeScratch(kept->plan->scratch_bytes(packed != nullptr)));
    return kept->plan->Run(operands);
  };
  absl::StatusOr<double> time = run();
  // The plan may belong to a context that the error has ended.
  if (!time.ok()) plans_.Forget(PlanKey(problem, decision, false));
  // A worker finds out whether the config is at fault, and so whether the next call needs another.
  if (absl::IsInternal(time.status()) || absl::IsAborted(time.status()))
    checker_.Doubt(problem, *decision.managed, decision.config);
  return time;
}

absl::StatusOr<double> Runner::RunInWorker(const Problem& problem, const Decision& decision,
                                           const Operands& operands, const Cancelled& cancelled) {
  absl::StatusOr<double> time;
  const auto serve = [&](Tuner& tuner) {
    return (time = tuner.Serve(problem, decision.config, operands, cancelled)).status();
  };
  const std::string task = absl::StrCat("call ", reinterpret_cast<uintptr_t>(&time));
  const absl::Status ran = workers_.InTurn(*decision.managed, problem, task, cancelled, [&] {
    return workers_.Run(*decision.managed, problem, serve);
  });
  if (absl::IsFailedPrecondition(ran))
    return FailedPrecondition(decision.choice.config, " failed in this call: ", ran.message());
  return ran.ok() ? time : ran;
}

absl::StatusOr<double> Runner::RunStep(const Step& step, const Decision& decision,
                                       const Results& earlier, Operands& operands,
                                       const Cancelled& cancelled) {
  if (step.problem.empty()) return 0.0;
  Constants constants;
  const auto first_constant = std::ranges::find(step.problem.inputs(), true, &TensorSpec::constant);
  absl::InlinedVector<std::shared_ptr<Buffer>, 4> from_host;
  for (const Source& source : step.inputs) {
    const auto input = step.problem.inputs().begin() + operands.inputs.size();
    if (!std::holds_alternative<HostBytes>(source)) {
      const auto* result = std::get_if<StepResult>(&source);
      const ResidentTensor& tensor = result
                                         ? *earlier[result->index][result->result]
                                         : *std::get<std::shared_ptr<const ResidentTensor>>(source);
      HONE_RETURN_IF_ERROR(tensor.CheckValuesOnce(*input));
      operands.inputs.push_back(&tensor.buffer());
      if (input == first_constant && !result) constants.first = &tensor;
      if (input > first_constant && input->constant)
        absl::StrAppend(&constants.others, " tensor ", tensor.serial());
    } else {
      const HostBytes bytes = std::get<HostBytes>(source);
      HONE_RETURN_IF_ERROR(CheckValues(*input, bytes));
      if (constants.first && input->constant) {
        absl::StrAppend(
            &constants.others, " bytes ",
            absl::string_view(reinterpret_cast<const char*>(bytes.data()), bytes.size()));
      }
      std::shared_ptr<Buffer>& buffer = from_host.emplace_back();
      if (CanBorrow(step, decision, bytes.data(), input->dtype)) {
        buffer = std::make_shared<HostView>(const_cast<std::byte*>(bytes.data()), bytes.size());
      } else {
        HONE_ASSIGN_OR_RETURN(buffer,
                              memory_.Of(decision.choice.device).Allocate(std::ssize(bytes)));
        HONE_RETURN_IF_ERROR(buffer->Write(0, bytes));
      }
      operands.inputs.push_back(buffer.get());
    }
  }
  if (step.problem.user()) return RunInWorker(step.problem, decision, operands, cancelled);
  return RunPlan(step.problem, decision, operands, constants);
}

absl::StatusOr<double> Runner::RunToHost(const Step& step, const Decision& decision,
                                         const Results& earlier, const ChainRequest& request) {
  Operands operands;
  absl::InlinedVector<std::pair<std::byte*, std::shared_ptr<Buffer>>, 2> outputs;
  for (const TensorSpec& result : step.problem.outputs()) {
    auto& [place, buffer] = outputs.emplace_back(request.output(result.bytes()), nullptr);
    if (CanBorrow(step, decision, place, result.dtype)) {
      buffer = std::make_shared<HostView>(place, result.bytes());
    } else {
      HONE_ASSIGN_OR_RETURN(buffer, memory_.Of(decision.choice.device).Allocate(result.bytes()));
    }
    operands.outputs.push_back(buffer.get());
  }
  HONE_ASSIGN_OR_RETURN(const double kernel_us,
                        RunStep(step, decision, earlier, operands, request.cancelled));
  for (const auto& [place, buffer] : outputs) {
    if (buffer->host_data() != place)
      HONE_RETURN_IF_ERROR(buffer->Read(0, absl::MakeSpan(place, buffer->size())));
  }
  return kernel_us;
}

absl::Status Runner::Run(const ChainRequest& request,
                         absl::Span<const std::shared_ptr<const Decision>> decisions,
                         ChainResult& result) {
  const size_t count = request.steps.size();
  const std::string& device = decisions[0]->choice.device;
  const std::vector<size_t> last_uses = LastUses(request.steps);
  const Lease::Hold hold = decisions[0]->managed->lease->Serve();
  Results results(count);

  const auto run = [&](size_t i) -> absl::StatusOr<double> {
    const Step& step = request.steps[i];
    if (i + 1 == count && request.output) return RunToHost(step, *decisions[i], results, request);
    Operands operands;
    for (const TensorSpec& output : step.problem.outputs()) {
      HONE_ASSIGN_OR_RETURN(const auto tensor, ResidentTensor::Create(memory_.Of(device), device,
                                                                      output.dtype, output.shape));
      results[i].push_back(tensor);
      operands.outputs.push_back(&tensor->buffer());
    }
    return RunStep(step, *decisions[i], results, operands, request.cancelled);
  };
  for (size_t i = 0; i < count; ++i) {
    if (i > 0) HONE_RETURN_IF_ERROR(Cancellation(request.cancelled));
    const absl::StatusOr<double> kernel_us = run(i);
    HONE_RETURN_IF_ERROR(InStep(kernel_us.status(), i, count));
    result.steps[i].kernel_us = *kernel_us;
    if (i + 1 == count) result.kept = std::move(results[i]);
    for (size_t j = 0; j <= i; ++j) {
      if (last_uses[j] == i) results[j].clear();
    }
  }
  return absl::OkStatus();
}

}  // namespace hone
