// Keeps configs out of the serving process until they have passed in a worker.

#ifndef HONE_SERVER_ENGINE_SERVING_CONFIG_CHECKER_H_
#define HONE_SERVER_ENGINE_SERVING_CONFIG_CHECKER_H_

#include <atomic>
#include <cstdint>
#include <optional>

#include "absl/status/statusor.h"
#include "base/lru_cache.h"
#include "kernels/core/config.h"
#include "server/engine/context.h"
#include "server/engine/serving/worker_pool.h"

namespace hone {

// Safe from any thread.
class ConfigChecker {
 public:
  explicit ConfigChecker(EngineContext& context)
      : context_(context), workers_(context), unsaved_(kRemembered), passed_(kRemembered) {}

  // What is known of the config on this machine under today's stamp: nothing, that it passed, or
  // FAILED_PRECONDITION that says how it failed.
  std::optional<absl::Status> Standing(const Problem& problem, const ManagedDevice& managed,
                                       const Config& config);

  // Whether Check has lately passed the config on any problem of the same kind.
  bool HasPassed(const Problem& problem, const ManagedDevice& managed, const Config& config);

  // Its standing, after running it if it has none. Other codes mean that it could not be run.
  absl::Status Check(const Problem& problem, ManagedDevice& managed, const Config& config,
                     const Cancelled& cancelled);

  // Verifies and times it in a worker. Only a wrong result changes its standing.
  absl::StatusOr<double> Time(const Problem& problem, ManagedDevice& managed, const Config& config,
                              const Cancelled& cancelled);

  // How many configs this object has seen fail. What was chosen before the last may be void.
  int64_t failures() const { return failures_; }

 private:
  static constexpr int kRemembered = 10'000;

  // Records a check, and returns the standing that it gives.
  absl::Status Remember(const Problem& problem, const ManagedDevice& managed, const Config& config,
                        const absl::Status& passed);

  EngineContext& context_;
  WorkerPool workers_;
  LruCache<db::Trial> unsaved_;  // checks that a read-only, full or damaged cache could not take
  LruCache<db::Trial> passed_;   // by kind, without the sizes
  std::atomic<int64_t> failures_ = 0;
};

}  // namespace hone

#endif  // HONE_SERVER_ENGINE_SERVING_CONFIG_CHECKER_H_
