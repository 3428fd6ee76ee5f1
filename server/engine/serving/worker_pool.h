// Keeps the workers that check and time for requests, since starting one on a GPU takes a second.

#ifndef HONE_SERVER_ENGINE_SERVING_WORKER_POOL_H_
#define HONE_SERVER_ENGINE_SERVING_WORKER_POOL_H_

#include <chrono>
#include <condition_variable>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <thread>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "server/engine/context.h"
#include "tuner/tuner.h"

namespace hone {

// A device has a few workers at once, so that one that hangs holds up no other. One of them is
// kept between uses, until it has been idle for the options' `worker_linger`. Safe from any thread.
class WorkerPool {
 public:
  explicit WorkerPool(const EngineContext& context);

  // Runs `body` with the right to one of the device's workers. Turns that name the same `task` on a
  // device come one after another. So do those for problems that take much of its memory.
  absl::Status InTurn(const ManagedDevice& managed, const Problem& problem, std::string task,
                      const Cancelled& cancelled, absl::FunctionRef<absl::Status()> body);

  // For use in a turn. A worker is never used again after an error. `use` is repeated in a new
  // worker if a kept one fails for a reason other than the config's.
  absl::Status Run(const ManagedDevice& managed, const Problem& problem,
                   absl::FunctionRef<absl::Status(Tuner&)> use);

 private:
  using Clock = std::chrono::steady_clock;

  struct Kept {
    std::unique_ptr<Tuner> tuner;
    Clock::time_point until;
  };

  std::unique_ptr<Tuner> Take(const ManagedDevice& managed);
  void Keep(const ManagedDevice& managed, std::unique_ptr<Tuner> tuner);
  void EndIdleWorkers(const std::stop_token& stop);

  const EngineContext& context_;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::map<const ManagedDevice*, std::set<std::string>> tasks_;
  std::map<const ManagedDevice*, Kept> kept_;
  std::jthread reaper_;
};

}  // namespace hone

#endif  // HONE_SERVER_ENGINE_SERVING_WORKER_POOL_H_
