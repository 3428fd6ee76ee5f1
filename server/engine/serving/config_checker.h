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
  ConfigChecker(EngineContext& context, WorkerPool& workers)
      : context_(context), workers_(workers) {}

  // What is known of the config on this machine under today's stamp: nothing, that it passed, or
  // FAILED_PRECONDITION that says how it failed. A user's kernel may be right with some arguments
  // alone, so it has passed only if this object has checked it with the problem's.
  std::optional<absl::Status> Standing(const Problem& problem, const ManagedDevice& managed,
                                       const Config& config);

  // Whether a config that has not failed may run here with no Check. A default needs no standing,
  // but a worker must still be the first to compile and run its program.
  bool IsCleared(const Problem& problem, const ManagedDevice& managed, const Config& config,
                 bool is_default);

  // Its standing, after running it unless it is cleared. Other codes mean that it could not be run.
  // A default, or a config that has passed before, is cleared if no worker can take it.
  absl::Status Check(const Problem& problem, ManagedDevice& managed, const Config& config,
                     const Cancelled& cancelled, bool is_default = false);

  // Makes a config that failed in this process pass a Check again.
  void Doubt(const Problem& problem, const ManagedDevice& managed, const Config& config);

  // What Tuner::Race gave for it, if it has been raced here under today's stamp.
  std::optional<double> Speedup(const Problem& problem, const ManagedDevice& managed,
                                const Config& config);

  // Races it against the default, with the given tuner or else in a worker of the pool.
  absl::Status Race(const Problem& problem, ManagedDevice& managed, const Config& config,
                    const Cancelled& cancelled, Tuner* tuner = nullptr);

  // Verifies and times it in a worker. Only a wrong result changes its standing.
  absl::StatusOr<double> Time(const Problem& problem, ManagedDevice& managed, const Config& config,
                              const Cancelled& cancelled);

  // How many failures, doubts and races this object has seen. An earlier choice may be void.
  int64_t news() const { return news_; }

 private:
  static constexpr int kRemembered = 10'000;

  std::optional<db::Trial> StoredTrial(const Problem& problem, const ManagedDevice& managed,
                                       const Config& config);

  // The latest trial that counts, stored or not.
  std::optional<db::Trial> LastTrial(const Problem& problem, const ManagedDevice& managed,
                                     const Config& config);

  // Records a check, and returns the standing that it gives.
  absl::Status Remember(const Problem& problem, const ManagedDevice& managed, const Config& config,
                        const absl::Status& passed, double speedup = 0);

  EngineContext& context_;
  WorkerPool& workers_;
  LruCache<db::Trial> unsaved_{kRemembered};  // checks that the cache could not take
  LruCache<bool> rehearsed_{kRemembered};     // by program
  LruCache<bool> doubted_{kRemembered};
  std::atomic<int64_t> news_ = 0;
};

}  // namespace hone

#endif  // HONE_SERVER_ENGINE_SERVING_CONFIG_CHECKER_H_
