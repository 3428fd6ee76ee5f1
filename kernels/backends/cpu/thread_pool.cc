#include "kernels/backends/cpu/thread_pool.h"

#include <pthread.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <optional>
#include <thread>
#include <utility>

#include "hwy/cache_control.h"

namespace hone::cpu {
namespace {

enum State : int { kIdle, kInvited, kWorking, kStopping };

// Several times the cost of waking a thread, and longer than a client's round trip.
constexpr std::chrono::microseconds kSpinTime(300);

constexpr int kAsleep = -1;

// Returns the state once it differs from `old`. Meanwhile `core` says where this thread is.
int AwaitChange(const std::atomic<int>& state, int old, std::atomic<int>& core) {
  const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
  while (true) {
    core.store(sched_getcpu(), std::memory_order_relaxed);
    for (int spin = 0; spin < 256; ++spin) {
      if (const int now = state.load(std::memory_order_acquire); now != old) return now;
      hwy::Pause();
    }
    if (std::chrono::steady_clock::now() < deadline) {
      // The thread that is awaited may want this very core.
      std::this_thread::yield();
    } else {
      core.store(kAsleep, std::memory_order_relaxed);
      state.wait(old);
    }
  }
}

// Lets `thread` run on any of the process's cores but one. If that fails, it runs where it did.
void KeepOff(std::jthread& thread, int core) {
  std::array<cpu_set_t, 8> mask = {};  // one set holds only 1024 cores
  sched_getaffinity(getpid(), sizeof(mask), mask.data());
  CPU_CLR_S(core, sizeof(mask), mask.data());
  pthread_setaffinity_np(thread.native_handle(), sizeof(mask), mask.data());
}

}  // namespace

// One cache line holds all that a worker needs to start, since each line from another core costs.
struct alignas(128) ThreadPool::Member {
  std::atomic<int> state = kIdle;
  int team = 0;
  std::optional<Body> body;
  std::atomic<int64_t> next = 0;
  int64_t end = 0;
  std::atomic<int> core = kAsleep;
  int barred_core = -1;
  std::jthread thread;
};

ThreadPool::ThreadPool() { members_.push_back(std::make_unique<Member>()); }

ThreadPool::~ThreadPool() {
  for (const auto& member : members_) {
    member->state = kStopping;
    member->state.notify_all();
  }
}

void ThreadPool::Grow(int threads) {
  for (int thread = static_cast<int>(members_.size()); thread < threads; ++thread) {
    Member& member = *members_.emplace_back(std::make_unique<Member>());
    member.thread = std::jthread([this, &member, thread] { Serve(member, thread); });
  }
}

void ThreadPool::For(int threads, int64_t items, Body body) {
  const int team = static_cast<int>(std::min<int64_t>(threads, items));
  if (team <= 1) {
    for (int64_t item = 0; item < items; ++item) body(item, 0);
    return;
  }
  const int here = sched_getcpu();
  for (int thread = 0; thread < team; ++thread) {
    const int64_t begin = items * thread / team;
    const int64_t end = items * (thread + 1) / team;
    Member& member = *members_[thread];
    member.team = team;
    member.body.emplace(body);
    member.next.store(begin, std::memory_order_relaxed);
    member.end = end;
  }
  for (int thread = 1; thread < team; ++thread) {
    Member& member = *members_[thread];
    // Linux often wakes a thread on its waker's core, and takes milliseconds to part the two.
    const int there = member.core.load(std::memory_order_relaxed);
    if ((there == kAsleep || there == here) && std::exchange(member.barred_core, here) != here) {
      KeepOff(member.thread, here);
    }
    member.state = kInvited;
    member.state.notify_all();
  }
  Drain(0);
  for (int thread = 1; thread < team; ++thread) {
    std::atomic<int>& state = members_[thread]->state;
    int seen = kInvited;
    if (!state.compare_exchange_strong(seen, kIdle) && seen == kWorking) {
      AwaitChange(state, kWorking, members_[0]->core);
    }
  }
}

void ThreadPool::Serve(Member& member, int thread) {
  while (AwaitChange(member.state, kIdle, member.core) != kStopping) {
    int seen = kInvited;
    if (!member.state.compare_exchange_strong(seen, kWorking)) continue;
    Drain(thread);
    member.state = kIdle;
    member.state.notify_all();
  }
}

void ThreadPool::Drain(int thread) {
  const int team = members_[thread]->team;
  const Body body = *members_[thread]->body;
  for (int step = 0; step < team; ++step) {
    Member& owner = *members_[(thread + step) % team];
    while (owner.next.load(std::memory_order_relaxed) < owner.end) {
      const int64_t item = owner.next.fetch_add(1, std::memory_order_relaxed);
      if (item < owner.end) body(item, thread);
    }
  }
}

}  // namespace hone::cpu
