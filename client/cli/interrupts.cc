#include "client/cli/interrupts.h"

#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdio>
#include <mutex>
#include <thread>

namespace hone::cli {
namespace {

struct Parting {
  std::mutex mutex;
  std::string note;
  std::atomic<bool> begun = false;
};

// Never destroyed, since the watching thread outlives main.
Parting& parting = *new Parting;

void EndOnSignal(sigset_t signals) {
  int number = 0;
  sigwait(&signals, &number);
  parting.begun = true;
  // From here a second signal ends the process at once, even while it writes to a stuck pipe.
  pthread_sigmask(SIG_UNBLOCK, &signals, nullptr);
  const std::lock_guard lock(parting.mutex);
  if (!parting.note.empty()) {
    std::fprintf(stderr, "%shone: interrupted. %s\n", isatty(STDERR_FILENO) ? "\n" : "",
                 parting.note.c_str());
  }
  std::raise(number);
}

}  // namespace

void WatchForInterrupts() {
  sigset_t signals;
  sigemptyset(&signals);
  for (int number : {SIGINT, SIGTERM, SIGHUP}) {
    // A signal that was ignored, as under nohup, stays so.
    struct sigaction action = {};
    sigaction(number, nullptr, &action);
    if (action.sa_handler != SIG_IGN) sigaddset(&signals, number);
  }
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  std::thread(EndOnSignal, signals).detach();
}

void SetPartingNote(std::string note) {
  const std::lock_guard lock(parting.mutex);
  parting.note = std::move(note);
}

absl::Status Uninterrupted(const std::function<absl::Status()>& work) {
  std::unique_lock lock(parting.mutex);
  absl::Status status = work();
  lock.unlock();
  while (Interrupted()) pause();
  return status;
}

bool Interrupted() { return parting.begun; }

}  // namespace hone::cli
