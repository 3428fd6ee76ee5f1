#include "kernels/backends/cpu/cpu_plan.h"

#include "base/status.h"
#include "kernels/backends/cpu/runtime/cpu_device.h"
#include "kernels/core/shape.h"

namespace hone::cpu {
namespace {

// A page apart, so that a prefetcher does not pull in the lines of another thread.
int64_t Padded(int64_t floats) { return RoundUp(floats, 1024); }

}  // namespace

Workspace::Workspace(ThreadPool& pool, float* scratch, const Needs& needs)
    : pool_(pool),
      threads_(needs.threads),
      shared_(scratch),
      own_(scratch + Padded(needs.shared_floats)),
      own_stride_(Padded(needs.own_floats)) {}

int64_t Workspace::Floats(const Needs& needs) {
  return Padded(needs.shared_floats) + needs.threads * Padded(needs.own_floats);
}

absl::StatusOr<std::unique_ptr<Plan>> CpuPlan::Attach(std::unique_ptr<CpuPlan> plan,
                                                      Device& device) {
  plan->device_ = &static_cast<CpuDevice&>(device);
  HONE_RETURN_IF_ERROR(plan->RunAll({}).status());
  return plan;
}

absl::StatusOr<double> CpuPlan::RunAll(absl::Span<const Operands> calls) {
  return device_->Use(needs(), [&](const Workspace& workspace) {
    for (const Operands& operands : calls) Execute(operands, workspace);
  });
}

}  // namespace hone::cpu
