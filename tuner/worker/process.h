// The tuner's handle on one worker process.

#ifndef HONE_TUNER_WORKER_PROCESS_H_
#define HONE_TUNER_WORKER_PROCESS_H_

#include <sys/types.h>

#include <atomic>
#include <filesystem>
#include <future>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "absl/status/statusor.h"
#include "base/descriptor.h"
#include "kernels/core/problem.h"
#include "tuner/lease.h"
#include "tuner/noise.h"
#include "tuner/worker/protocol.h"

namespace hone::worker {

enum class Priority { kNormal, kLow, kIdle };

struct Launch {
  std::filesystem::path program;
  std::string device_id;
  std::filesystem::path program_cache;
  Priority priority = Priority::kNormal;
  std::vector<std::string> settings;  // NAME=VALUE, for its environment

  // If set, time during which this lease is serving counts towards no time-out, and with `pause`
  // the worker is stopped meanwhile. It must outlive the process.
  const Lease* yields_to = nullptr;
  bool pause = false;
};

Request OpenRequest(const Problem& problem);

// For one thread at a time, which need not be the one that started it. The worker is killed when
// this object is destroyed, or when the calling process dies.
class Process {
 public:
  static absl::StatusOr<std::unique_ptr<Process>> Start(const Launch& launch,
                                                        const Cancelled& cancelled);
  ~Process();

  // The worker's reply; or ABORTED if it died, UNAVAILABLE if it was killed from outside,
  // DEADLINE_EXCEEDED if it had `seconds` and did not answer, or CANCELLED. After any of those it
  // is of no more use.
  absl::StatusOr<Reply> Call(const Request& request, double seconds, const Cancelled& cancelled);

  RunQueue run_queue() const { return RunQueue::Of(pid_); }
  bool paused() const { return paused_; }

  // Over the pauses that have ended.
  double paused_seconds() const { return paused_seconds_; }

 private:
  explicit Process(const Launch& launch) : launch_(launch) {}

  void Keep(const std::stop_token& stop, int socket, std::promise<int> spawned);
  void PauseWhileServing(const std::stop_token& stop);
  absl::StatusOr<Reply> Await(double seconds, const Cancelled& cancelled);
  absl::Status CauseOfDeath() const;

  const Launch launch_;
  Descriptor socket_;
  pid_t pid_ = 0;
  std::atomic<bool> greeted_ = false;
  std::atomic<bool> paused_ = false;
  std::atomic<double> paused_seconds_ = 0;
  std::jthread keeper_;
};

}  // namespace hone::worker

#endif  // HONE_TUNER_WORKER_PROCESS_H_
