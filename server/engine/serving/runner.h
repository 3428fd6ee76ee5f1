// Builds and keeps plans, and runs them on the caller's data.

#ifndef HONE_SERVER_ENGINE_SERVING_RUNNER_H_
#define HONE_SERVER_ENGINE_SERVING_RUNNER_H_

#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "base/lru_cache.h"
#include "kernels/core/plan.h"
#include "server/engine/context.h"
#include "server/engine/memory/memory.h"
#include "server/engine/serving/chain.h"
#include "server/engine/serving/chooser.h"

namespace hone {

// Safe from any thread.
class Runner {
 public:
  Runner(EngineContext& context, Memory& memory, ConfigChecker& checker, WorkerPool& workers)
      : context_(context),
        memory_(memory),
        checker_(checker),
        workers_(workers),
        plans_(context.options.limits.plans) {}

  // Pre-empts tuning while it works. Every step has passed CheckSources, and has a decision for the
  // device that holds its operands. Sets each step's time in `result`, and what is kept.
  absl::Status Run(const ChainRequest& request,
                   absl::Span<const std::shared_ptr<const Decision>> decisions,
                   ChainResult& result);

  absl::StatusOr<std::shared_ptr<const Plan>> PlanToEnqueue(const Problem& problem,
                                                            const Decision& decision);

 private:
  using Results = std::vector<std::vector<std::shared_ptr<const ResidentTensor>>>;  // by step
  struct KeptPlan {
    std::unique_ptr<Plan> plan;
    Plan::Preparation preparation;
  };
  // A packed copy of a call's constant inputs is kept with the first, if that is resident.
  struct Constants {
    const ResidentTensor* first = nullptr;
    std::string others;  // equal only if they are
  };

  absl::StatusOr<std::shared_ptr<KeptPlan>> PlanFor(const Problem& problem,
                                                    const Decision& decision, bool to_enqueue);

  // These return the kernel's time in microseconds.
  absl::StatusOr<double> RunToHost(const Step& step, const Decision& decision,
                                   const Results& earlier, const ChainRequest& request);
  absl::StatusOr<double> RunStep(const Step& step, const Decision& decision, const Results& earlier,
                                 Operands& operands, const Cancelled& cancelled);
  absl::StatusOr<double> RunInWorker(const Problem& problem, const Decision& decision,
                                     const Operands& operands, const Cancelled& cancelled);
  absl::StatusOr<double> RunPlan(const Problem& problem, const Decision& decision,
                                 Operands& operands, const Constants& constants);

  EngineContext& context_;
  Memory& memory_;
  ConfigChecker& checker_;
  WorkerPool& workers_;
  LruCache<KeptPlan> plans_;
};

}  // namespace hone

#endif  // HONE_SERVER_ENGINE_SERVING_RUNNER_H_
