#include "tuner/worker/process.h"

#include <poll.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <condition_variable>
#include <csignal>
#include <cstring>
#include <optional>
#include <utility>

#include "absl/strings/str_format.h"
#include "base/spawn.h"
#include "base/status.h"
#include "kernels/core/problem_text.h"
#include "tuner/clock.h"

namespace hone::worker {
namespace {

using std::chrono::milliseconds;

// The worker has one thread at this point, and the later ones inherit from it.
void SetPriority(pid_t pid, Priority priority) {
  const sched_param unused = {};
  if (priority == Priority::kLow) setpriority(PRIO_PROCESS, pid, getpriority(PRIO_PROCESS, 0) + 5);
  if (priority == Priority::kIdle) sched_setscheduler(pid, SCHED_IDLE, &unused);
}

}  // namespace

Request OpenRequest(const Problem& problem) {
  return {.text = FormatProblem(problem), .file = problem.user() ? problem.user()->file : -1};
}

absl::StatusOr<std::unique_ptr<Process>> Process::Start(const Launch& launch,
                                                        const Cancelled& cancelled) {
  const auto failure = [&](absl::string_view cause) {
    return Unavailable("cannot start the worker ", launch.program.string(), ": ", cause);
  };
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0) {
    return failure(std::generic_category().message(errno));
  }
  std::unique_ptr<Process> self(new Process(launch));
  self->socket_ = Descriptor(ends[0]);
  std::promise<int> spawned;
  std::future<int> spawn_error = spawned.get_future();
  self->keeper_ =
      std::jthread(std::bind_front(&Process::Keep, self.get()), ends[1], std::move(spawned));
  const int error = spawn_error.get();
  close(ends[1]);
  if (error != 0) return failure(std::generic_category().message(error));

  const absl::Status greeting = self->Await(/*seconds=*/60, cancelled).status();
  if (absl::IsCancelled(greeting)) return greeting;
  if (!greeting.ok()) return failure(greeting.message());
  SetPriority(self->pid_, launch.priority);
  self->greeted_ = true;
  return self;
}

Process::~Process() {
  keeper_.request_stop();
  keeper_.join();
  if (pid_ == 0) return;

  // Nothing reaps the worker before this, so its id cannot have passed to another process.
  kill(pid_, SIGKILL);
  TEMP_FAILURE_RETRY(waitpid(pid_, nullptr, 0));
}

// The kernel sends the parent-death signal when the thread that spawned a process ends, so each
// worker gets a thread that lasts as long as it should.
void Process::Keep(const std::stop_token& stop, int socket, std::promise<int> spawned) {
  // In a group of its own, it never dies before its parent of a signal that was meant for both.
  spawned.set_value(Spawn({.words = {launch_.program, launch_.device_id, launch_.program_cache},
                           .descriptors = {{kSocket, socket},
                                           {STDIN_FILENO, Child::kDevNull},
                                           {STDOUT_FILENO, Child::kDevNull}},
                           .settings = launch_.settings,
                           .flags = POSIX_SPAWN_SETPGROUP},
                          pid_));
  if (launch_.pause) return PauseWhileServing(stop);
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait(lock, stop, [] { return false; });
}

void Process::PauseWhileServing(const std::stop_token& stop) {
  // Long enough for a reply to reach its client, and for a chain of requests to stay one pause.
  constexpr milliseconds kQuiet(2);
  const Lease& lease = *launch_.yields_to;
  // Until it greets, the worker may not yet have arranged to die with its parent.
  while (!greeted_ && !stop.stop_requested()) std::this_thread::sleep_for(kQuiet);
  while (!stop.stop_requested()) {
    lease.AwaitServing(stop);
    if (!lease.serving()) continue;
    uint32_t seen = 0;
    paused_ = true;
    const double start = SteadySeconds();
    kill(pid_, SIGSTOP);
    do {
      seen = lease.epoch();
      std::this_thread::sleep_for(kQuiet);
    } while (!stop.stop_requested() && (lease.epoch() != seen || lease.serving()));
    paused_seconds_ += SteadySeconds() - start;
    kill(pid_, SIGCONT);
    paused_ = false;
  }
}

absl::StatusOr<Reply> Process::Call(const Request& request, double seconds,
                                    const Cancelled& cancelled) {
  if (!SendRequest(socket_.get(), request)) return CauseOfDeath();
  return Await(seconds, cancelled);
}

absl::StatusOr<Reply> Process::Await(double seconds, const Cancelled& cancelled) {
  // Time is counted in ticks, so that a suspended machine is charged for none. The length is a
  // prime, to stay out of step with regular requests.
  constexpr int kTickMs = 23;
  double charged = 0;
  std::optional<double> starved_before;
  pollfd readable{socket_.get(), POLLIN};
  while (poll(&readable, 1, kTickMs) <= 0) {
    HONE_RETURN_IF_ERROR(Cancellation(cancelled));
    if (paused_ || (launch_.yields_to && launch_.yields_to->serving())) continue;
    charged += kTickMs / 1e3;
    if (!starved_before) starved_before = run_queue().longest_wait;
    if (charged > seconds && charged - (run_queue().longest_wait - *starved_before) > seconds) {
      return absl::DeadlineExceededError(absl::StrFormat("it gave no answer in %.3g s", seconds));
    }
  }
  std::optional<Reply> reply = ReceiveReply(socket_.get());
  if (!reply) return CauseOfDeath();
  return absl::StatusOr<Reply>(absl::in_place, *std::move(reply));
}

absl::Status Process::CauseOfDeath() const {
  // A process that is already dying keeps its own cause.
  kill(pid_, SIGKILL);
  siginfo_t death = {};
  TEMP_FAILURE_RETRY(waitid(P_PID, pid_, &death, WEXITED | WNOWAIT));
  if (death.si_code == CLD_EXITED) return Aborted("it exited with status ", death.si_status);
  if (death.si_status == SIGKILL) {
    return Unavailable("it was killed, perhaps because memory ran out");
  }
  return Aborted("it died of signal ", death.si_status, " (", strsignal(death.si_status), ")");
}

}  // namespace hone::worker
