// Runs the cache's jobs, one at a time on each device.

#ifndef HONE_SERVER_ENGINE_JOBS_SCHEDULER_H_
#define HONE_SERVER_ENGINE_JOBS_SCHEDULER_H_

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <map>
#include <mutex>
#include <set>
#include <thread>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "db/job_queue.h"
#include "server/engine/context.h"

namespace hone {

// Background jobs give way to any tuning that a user is waiting for. Safe from any thread.
class Scheduler {
 public:
  explicit Scheduler(EngineContext& context);
  ~Scheduler();

  // Once the engine is stopping, waits for the jobs to let go. They stay queued.
  void Join();

  // Looks for jobs now, and not at the next poll.
  void Wake();

  // Has this engine run the sweep, even if it is not long-lived.
  void Adopt(int64_t job);

  // Suspends background jobs for as long as the result lives.
  [[nodiscard]] auto Urgent() {
    ++urgent_;
    return absl::Cleanup([this] {
      --urgent_;
      Wake();
    });
  }

  // Why this engine had to drop the job without recording so, as on a full disk; else OK.
  absl::Status Trouble(int64_t job);

 private:
  void Work(ManagedDevice& managed);
  bool Accepts(const ManagedDevice& managed, const db::Job& job);
  absl::Status RunNext(ManagedDevice& managed, bool& found);

  EngineContext& context_;
  std::atomic<int> urgent_ = 0;
  std::atomic<int64_t> adoptions_ = 0;

  std::mutex mutex_;
  std::condition_variable woken_;
  int64_t wakes_ = 0;
  std::set<int64_t> adopted_;
  std::map<int64_t, absl::Status> troubles_;

  std::mutex join_mutex_;
  std::vector<std::jthread> threads_;
};

}  // namespace hone

#endif  // HONE_SERVER_ENGINE_JOBS_SCHEDULER_H_
