// Keeps configs out of the serving process until they have passed in a worker.

#ifndef HONE_SERVER_ENGINE_VETTER_H_
#define HONE_SERVER_ENGINE_VETTER_H_

#include <atomic>
#include <cstdint>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "kernels/config.h"
#include "server/engine/core.h"
#include "server/engine/memo.h"
#include "server/engine/worker_pool.h"

namespace hone {

// Safe from any thread.
class Vetter {
 public:
  explicit Vetter(Core& core)
      : core_(core), workers_(core), unsaved_(kRemembered), passed_(kRemembered) {}

  // What is known of the config on this machine under today's stamp: nothing, that it passed, or
  // FAILED_PRECONDITION that says how it failed.
  std::optional<absl::Status> Standing(const Problem& problem, const Station& station,
                                       const Config& config);

  // Whether Vet has lately passed the config on any problem of the same kind.
  bool HasPassed(const Problem& problem, const Station& station, const Config& config);

  // Its standing, after running it if it has none. Other codes mean that it could not be run.
  absl::Status Vet(const Problem& problem, Station& station, const Config& config,
                   const Cancelled& cancelled);

  // Verifies and times it in a worker. Only a wrong result changes its standing.
  absl::StatusOr<double> Time(const Problem& problem, Station& station, const Config& config,
                              const Cancelled& cancelled);

  // How many configs this object has seen fail. What was chosen before the last may be void.
  int64_t failures() const { return failures_; }

 private:
  static constexpr int kRemembered = 10'000;

  // Records a check, and returns the standing that it gives.
  absl::Status Remember(const Problem& problem, const Station& station, const Config& config,
                        const absl::Status& passed);

  Core& core_;
  WorkerPool workers_;
  Memo<db::Trial> unsaved_;  // checks that a read-only, full or damaged cache could not take
  Memo<db::Trial> passed_;   // by kind, without the sizes
  std::atomic<int64_t> failures_ = 0;
};

}  // namespace hone

#endif  // HONE_SERVER_ENGINE_VETTER_H_
