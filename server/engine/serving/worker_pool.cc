#include "server/engine/serving/worker_pool.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "base/status.h"

namespace hone {
namespace {

constexpr size_t kWorkersPerDevice = 4;

// A worker holds about two copies of its last problem's operands, so small problems together leave
// at least half of the memory to serving.
bool TakesMuchMemory(const Problem& problem, const ManagedDevice& managed) {
  constexpr int64_t kShares = 4 * kWorkersPerDevice;
  return problem.bytes_moved() > managed.info().memory_bytes / kShares;
}

}  // namespace

WorkerPool::WorkerPool(const EngineContext& context)
    : context_(context), reaper_(std::bind_front(&WorkerPool::EndIdleWorkers, this)) {}

absl::Status WorkerPool::InTurn(const ManagedDevice& managed, const Problem& problem,
                                std::string task, const Cancelled& cancelled,
                                absl::FunctionRef<absl::Status()> body) {
  if (TakesMuchMemory(problem, managed) || managed.info().exclusive) task = "the whole device";
  for (;;) {
    HONE_RETURN_IF_ERROR(Cancellation(cancelled));
    std::unique_lock lock(mutex_);
    std::set<std::string>& tasks = tasks_[&managed];
    if (tasks.size() < kWorkersPerDevice && tasks.insert(task).second) break;
    changed_.wait_for(lock, std::chrono::milliseconds(20));
  }
  const absl::Cleanup end_turn = [&] {
    const std::lock_guard lock(mutex_);
    tasks_[&managed].erase(task);
    changed_.notify_all();
  };
  return body();
}

absl::Status WorkerPool::Run(const ManagedDevice& managed, const Problem& problem,
                             absl::FunctionRef<absl::Status(Tuner&)> use) {
  std::unique_ptr<Tuner> tuner = Take(managed);
  absl::Status status = tuner ? use(*tuner) : Unavailable("no worker is kept");
  // A kept worker may have been killed meanwhile: it is the first to go when memory runs out.
  if (!status.ok() && !absl::IsFailedPrecondition(status) && !absl::IsCancelled(status)) {
    tuner = context_.NewTuner(managed);
    status = use(*tuner);
  }
  if (status.ok() && !TakesMuchMemory(problem, managed) && !managed.info().exclusive)
    Keep(managed, std::move(tuner));
  return status;
}

std::unique_ptr<Tuner> WorkerPool::Take(const ManagedDevice& managed) {
  const std::lock_guard lock(mutex_);
  auto kept = kept_.extract(&managed);
  return kept ? std::move(kept.mapped().tuner) : nullptr;
}

// Ending a worker can take long, so here and below it happens outside the lock.
void WorkerPool::Keep(const ManagedDevice& managed, std::unique_ptr<Tuner> tuner) {
  Kept other = {std::move(tuner), Clock::now() + context_.options.worker_linger};
  const std::lock_guard lock(mutex_);
  std::swap(kept_[&managed], other);
  changed_.notify_all();
}

void WorkerPool::EndIdleWorkers(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (changed_.wait(lock, stop, [&] { return !kept_.empty(); }) && !stop.stop_requested()) {
    const auto oldest =
        std::ranges::min_element(kept_, {}, [](const auto& kept) { return kept.second.until; });
    if (const Clock::time_point until = oldest->second.until; Clock::now() < until) {
      changed_.wait_until(lock, stop, until, [] { return false; });
      continue;
    }
    Kept idle = std::move(kept_.extract(oldest).mapped());
    lock.unlock();
    idle.tuner = nullptr;
    lock.lock();
  }
}

}  // namespace hone
