#include "embed/onnx/kernel.h"

#include "base/status.h"

namespace hone::onnx {
namespace {

// ONNX Runtime lends no threads while it loads a model.
struct ThisThread final : Team {
  void Run(int /*count*/, absl::FunctionRef<void(int)> work) const override { work(0); }
};

}  // namespace

ProblemSpec SpecOf(absl::string_view op) { return ProblemSpec(*FindOperator(op).value()); }

absl::StatusOr<bool> Kernel::Pack(const Planner& planner, ProblemSpec spec,
                                  absl::Span<void* const> inputs) {
  HONE_ASSIGN_OR_RETURN(const Problem problem, Problem::Create(std::move(spec)));
  HONE_ASSIGN_OR_RETURN(const std::shared_ptr<const Planned> packer, planner.Packer(problem));
  const Plan& plan = *packer->plan;
  if (plan.preparation().layout.empty()) return false;
  packer_ = packer;
  packed_ = Tensor::Allocate(DType::kU8, {plan.preparation().bytes});
  const Tensor scratch = Tensor::Allocate(DType::kU8, {plan.scratch_bytes(false)});
  const ThisThread team;
  HONE_RETURN_IF_ERROR(plan.EnqueuePrepare(
      {.inputs = inputs, .prepared = packed_->data, .scratch = scratch.data, .team = &team}));
  return true;
}

absl::Status Kernel::Run(Invocation& call, absl::Span<const int64_t> key,
                         absl::FunctionRef<ProblemSpec()> state, absl::Span<void* const> inputs,
                         void* output) const {
  const auto make = [&]() -> Planner::Result {
    HONE_ASSIGN_OR_RETURN(const Problem problem, Problem::Create(state()));
    return call.piece().planner->PlanFor(problem, problem.empty() ? nullptr : packer_.get());
  };
  HONE_ASSIGN_OR_RETURN(
      const std::shared_ptr<const Planned> planned,
      plans_.Get({reinterpret_cast<const char*>(key.data()), key.size() * sizeof(int64_t)}, make));
  if (planned->problem.empty()) return absl::OkStatus();
  if (call.piece().trace) call.piece().trace(*planned);
  const Plan& plan = *planned->plan;
  const Tensor scratch = call.Temporary({plan.scratch_bytes(packed_.has_value())}, DType::kU8);
  return plan.Enqueue({.inputs = inputs,
                       .outputs = {&output, 1},
                       .prepared = packed_ ? packed_->data : nullptr,
                       .scratch = scratch.data,
                       .team = &call});
}

}  // namespace hone::onnx
