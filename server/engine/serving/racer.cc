#include "server/engine/serving/racer.h"

#include <spdlog/spdlog.h>

#include <functional>

namespace hone {

Racer::Racer(const EngineContext& context, ConfigChecker& checker)
    : context_(context), checker_(checker), thread_(std::bind_front(&Racer::Work, this)) {}

void Racer::Add(const Problem& problem, const std::shared_ptr<const Decision>& decision) {
  // A worker on an exclusive device would keep requests out.
  if (!context_.options.long_lived || decision->managed->info().exclusive) return;
  const std::string key = absl::StrCat(problem.key().ToString(), decision->choice.device,
                                       decision->challenger->ToString());
  const std::lock_guard lock(mutex_);
  if (std::ssize(waiting_) >= context_.options.limits.queued_jobs) return;
  if (++**requests_.Get(key, [] { return std::make_shared<int64_t>(0); }) != 2) return;
  waiting_.emplace_back(problem, decision);
  added_.notify_one();
}

void Racer::Work(const std::stop_token& stop) {
  const Cancelled cancelled = [&] { return stop.stop_requested() || context_.stopping; };
  std::unique_lock lock(mutex_);
  while (added_.wait(lock, stop, [&] { return !waiting_.empty(); }) && !cancelled()) {
    const auto batch = std::exchange(waiting_, {});
    lock.unlock();
    std::map<ManagedDevice*, std::unique_ptr<Tuner>> tuners;
    for (const auto& [problem, decision] : batch) {
      if (cancelled()) break;
      std::unique_ptr<Tuner>& tuner = tuners[decision->managed];
      if (!tuner) tuner = context_.NewTuner(*decision->managed, /*background=*/true);
      const absl::Status raced =
          checker_.Race(problem, *decision->managed, *decision->challenger, cancelled, tuner.get());
      if (!raced.ok()) spdlog::debug("a race ended early: {}", std::string(raced.message()));
    }
    tuners.clear();
    lock.lock();
  }
}

}  // namespace hone
