// Makes plans as a model's runs ask for them. A run cannot wait for a worker, so a problem has the
// config with which it was timed in the model, or else a default.

#ifndef HONE_EMBED_ONNX_PLANNER_H_
#define HONE_EMBED_ONNX_PLANNER_H_

#include <memory>
#include <vector>

#include "base/lru_cache.h"
#include "kernels/core/config.h"
#include "kernels/core/plan.h"
#include "kernels/core/problem.h"

namespace hone::onnx {

struct Planned {
  Problem problem;
  Config config;
  std::unique_ptr<Plan> plan;
};

struct TunedSize {
  Problem problem;
  Config config;
};

// Serves the pieces of one pattern. Safe from any thread.
class Planner {
 public:
  using Result = absl::StatusOr<std::shared_ptr<const Planned>>;

  Planner(std::shared_ptr<Device> device, std::vector<TunedSize> tuned)
      : device_(std::move(device)), tuned_(std::move(tuned)) {}

  // A plan whose preparation, which may be nothing, suits the tuned sizes of this problem.
  Result Packer(const Problem& problem) const;

  // With a `packer`, the plan reads what that has packed. Only one copy of a weight is kept.
  Result PlanFor(const Problem& problem, const Planned* packer) const;

 private:
  Result Make(const Problem& problem, const Config& config) const;
  Result Choose(const Problem& problem, const Planned* packer) const;

  const std::shared_ptr<Device> device_;
  const std::vector<TunedSize> tuned_;
  mutable LruCache<const Planned> plans_{256};
};

}  // namespace hone::onnx

#endif  // HONE_EMBED_ONNX_PLANNER_H_
