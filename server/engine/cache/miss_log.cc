#include "server/engine/cache/miss_log.h"

#include <spdlog/spdlog.h>

#include "absl/time/clock.h"
#include "base/status.h"
#include "db/job_queue.h"
#include "tuner/cache_keys.h"

namespace hone {
namespace {

constexpr std::chrono::seconds kBatchInterval(1);

}  // namespace

MissLog::MissLog(EngineContext& context, Scheduler& scheduler)
    : context_(context),
      scheduler_(scheduler),
      saver_([this](std::stop_token stop) { SaveInBatches(std::move(stop)); }) {}

MissLog::~MissLog() { Flush(); }

bool MissLog::Add(const Problem& problem, const ManagedDevice& managed, bool tune) {
  if (context_.options.read_only) return false;
  // A worker on an exclusive device would keep requests out.
  tune = tune && context_.options.long_lived && !managed.info().exclusive &&
         context_.CheckSize(problem, managed, EngineContext::Use::kMeasure).ok();
  const Batch::key_type key = {managed.info().id, problem.key().ToString()};

  const std::lock_guard lock(mutex_);
  if (!pending_.contains(key)) {
    if (std::ssize(pending_) >= context_.options.limits.misses) return false;
    pending_[key].miss.subject = SubjectOf(problem, managed.info());
    if (pending_.size() == 1) changed_.notify_all();
  }
  ++added_;
  Pending& pending = pending_[key];
  ++pending.miss.requests;
  pending.miss.last_at = absl::Now();
  pending.tuning_requests += tune;
  return tune;
}

void MissLog::SaveInBatches(std::stop_token stop) {
  std::unique_lock lock(mutex_);
  while (changed_.wait(lock, stop, [&] { return !pending_.empty(); }) && !stop.stop_requested()) {
    lock.unlock();
    Flush();
    lock.lock();
    changed_.wait_for(lock, stop, kBatchInterval, [&] { return awaited_ > saved_; });
  }
}

void MissLog::Flush() {
  const std::lock_guard flushing(flush_mutex_);
  std::unique_lock lock(mutex_);
  const Batch batch = std::exchange(pending_, {});
  const int64_t added = added_;
  lock.unlock();
  if (const absl::Status saved = batch.empty() ? absl::OkStatus() : Save(batch); !saved.ok()) {
    spdlog::warn("{} misses were not recorded: {}", batch.size(), std::string(saved.message()));
  }
  lock.lock();
  saved_ = added;
  changed_.notify_all();
}

void MissLog::FlushUnlessBusy() {
  std::unique_lock lock(mutex_);
  const int64_t awaited = awaited_ = added_;
  changed_.notify_all();
  changed_.wait_for(lock, kBatchInterval, [&] { return saved_ >= awaited; });
}

absl::Status MissLog::Save(const Batch& batch) {
  std::vector<db::Miss> misses;
  std::vector<db::NewJob> jobs;
  for (const auto& [key, pending] : batch) {
    const db::Subject& subject = misses.emplace_back(pending.miss).subject;
    if (pending.tuning_requests == 0) continue;
    jobs.push_back(
        {.signature = subject.key.Id(),
         .label = subject.problem,
         .budget = Budget().ToString(),
         .tasks = {{.problem = subject.problem, .device = key.first, .model = subject.key.model}},
         .requests = pending.tuning_requests,
         .asked_at = pending.miss.last_at});
  }
  const EngineLimits& limits = context_.options.limits;
  HONE_RETURN_IF_ERROR(
      db::RecordMisses(*context_.store, misses, limits.misses,
                       context_.options.long_lived ? db::Excess::kDrop : db::Excess::kKeep));
  if (jobs.empty()) return absl::OkStatus();
  HONE_RETURN_IF_ERROR(db::JobQueue(*context_.store).AddBackground(jobs, limits.queued_jobs));
  scheduler_.Wake();
  return absl::OkStatus();
}

}  // namespace hone
