#include "server/engine/jobs/scheduler.h"

#include <spdlog/spdlog.h>

#include <optional>

#include "base/status.h"
#include "server/engine/jobs/job_run.h"

namespace hone {
namespace {

// For jobs that another process queued, or died with.
constexpr std::chrono::seconds kPollInterval(2);
constexpr std::chrono::seconds kRetryInterval(30);

}  // namespace

Scheduler::Scheduler(EngineContext& context) : context_(context) {
  if (context.options.read_only) return;
  for (const auto& managed : context.devices.all()) {
    threads_.emplace_back([this, &managed] { Work(*managed); });
  }
}

Scheduler::~Scheduler() { Join(); }

void Scheduler::Join() {
  Wake();
  const std::lock_guard lock(join_mutex_);
  threads_.clear();
}

void Scheduler::Wake() {
  const std::lock_guard lock(mutex_);
  ++wakes_;
  woken_.notify_all();
}

void Scheduler::Adopt(int64_t job) {
  {
    const std::lock_guard lock(mutex_);
    troubles_.erase(job);
    if (!context_.options.long_lived) adopted_.insert(job);
  }
  ++adoptions_;
  Wake();
}

absl::Status Scheduler::Trouble(int64_t job) {
  const std::lock_guard lock(mutex_);
  const auto found = troubles_.find(job);
  return found == troubles_.end() ? absl::OkStatus() : found->second;
}

bool Scheduler::Accepts(const ManagedDevice& managed, const db::Job& job) {
  if (context_.devices.WithModel(job.model, job.device) != &managed) return false;
  if (context_.options.long_lived) return job.kind == db::JobKind::kSweep || urgent_ == 0;
  const std::lock_guard lock(mutex_);
  return adopted_.contains(job.id);
}

absl::Status Scheduler::RunNext(ManagedDevice& managed, bool& found) {
  const int64_t adoptions = adoptions_;
  HONE_ASSIGN_OR_RETURN(const std::optional<db::ClaimedJob> claim,
                        db::JobQueue(*context_.store).ClaimNext([&](const db::Job& job) {
                          return Accepts(managed, job);
                        }));
  found = claim.has_value();
  if (!found) return absl::OkStatus();

  const db::Job& job = claim->job;
  const bool is_sweep = job.kind == db::JobKind::kSweep;
  const auto urgency = is_sweep ? std::optional(Urgent()) : std::nullopt;
  std::unique_lock lock(mutex_);
  troubles_.erase(job.id);
  lock.unlock();
  absl::Status ran = RunJob(context_, job, [&] {
    return context_.stopping || (!is_sweep && (urgent_ > 0 || adoptions_ != adoptions));
  });
  lock.lock();
  if (!ran.ok()) troubles_[job.id] = ran;
  return ran;
}

void Scheduler::Work(ManagedDevice& managed) {
  std::unique_lock lock(mutex_);
  while (!context_.stopping) {
    const int64_t wakes = wakes_, adoptions = adoptions_;
    lock.unlock();
    bool found = false;
    const absl::Status ran = RunNext(managed, found);
    if (!ran.ok())
      spdlog::error("jobs on {} must wait: {}", managed.unprobed().id, std::string(ran.message()));
    lock.lock();
    if (!ran.ok()) {
      woken_.wait_for(lock, kRetryInterval,
                      [&] { return context_.stopping || adoptions_ != adoptions; });
    } else if (!found) {
      woken_.wait_for(lock, kPollInterval, [&] { return wakes_ != wakes; });
    }
  }
}

}  // namespace hone
