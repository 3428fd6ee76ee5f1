// Builds and keeps plans, and runs them on the caller's data.

#ifndef HONE_SERVER_ENGINE_RUNNER_H_
#define HONE_SERVER_ENGINE_RUNNER_H_

#include <cstddef>
#include <memory>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "kernels/plan.h"
#include "server/engine/chooser.h"
#include "server/engine/core.h"
#include "server/engine/memo.h"

namespace hone {

// Safe from any thread.
class Runner {
 public:
  explicit Runner(Core& core) : core_(core), plans_(core.options.limits.plans) {}

  // Pre-empts tuning while it works, and returns the kernel's time in microseconds. The sizes of
  // `inputs` and `output` must be the problem's.
  absl::StatusOr<double> Run(const Problem& problem, const Decision& decision,
                             absl::Span<const absl::Span<const std::byte>> inputs,
                             std::byte* output);

 private:
  absl::StatusOr<double> RunPlan(const Problem& problem, const Decision& decision,
                                 const Operands& operands);

  Core& core_;
  Memo<Plan> plans_;
};

}  // namespace hone

#endif  // HONE_SERVER_ENGINE_RUNNER_H_
