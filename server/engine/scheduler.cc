#include "server/engine/scheduler.h"

#include <spdlog/spdlog.h>

#include "server/engine/job_run.h"
#include "status/macros.h"

namespace hone {
namespace {

// For jobs that another process queued, or died with.
constexpr std::chrono::seconds kPollInterval(2);
constexpr std::chrono::seconds kRetryInterval(30);

}  // namespace

Scheduler::Scheduler(Core& core) : core_(core) {
  if (core.options.read_only) return;
  for (const auto& station : core.stations.all()) {
    threads_.emplace_back([this, &station] { Work(*station); });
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
    if (!core_.options.long_lived) adopted_.insert(job);
  }
  ++adoptions_;
  Wake();
}

Scheduler::Urgency Scheduler::Urgent() {
  ++urgent_;
  return Urgency(this);
}

void Scheduler::EndUrgency::operator()(Scheduler* scheduler) const {
  --scheduler->urgent_;
  scheduler->Wake();
}

absl::Status Scheduler::Trouble(int64_t job) {
  const std::lock_guard lock(mutex_);
  const auto found = troubles_.find(job);
  return found == troubles_.end() ? absl::OkStatus() : found->second;
}

bool Scheduler::Accepts(const Station& station, const db::Job& job) {
  if (core_.stations.WithModel(job.model, job.device) != &station) return false;
  if (core_.options.long_lived) return job.kind == db::JobKind::kSweep || urgent_ == 0;
  const std::lock_guard lock(mutex_);
  return adopted_.contains(job.id);
}

absl::Status Scheduler::RunNext(Station& station, bool& found) {
  const int64_t adoptions = adoptions_;
  HONE_ASSIGN_OR_RETURN(const std::optional<db::Claim> claim,
                        db::JobQueue(*core_.store).ClaimNext([&](const db::Job& job) {
                          return Accepts(station, job);
                        }));
  found = claim.has_value();
  if (!found) return absl::OkStatus();

  const db::Job& job = claim->job;
  const bool is_sweep = job.kind == db::JobKind::kSweep;
  const Urgency urgency = is_sweep ? Urgent() : nullptr;
  std::unique_lock lock(mutex_);
  troubles_.erase(job.id);
  lock.unlock();
  absl::Status ran = RunJob(core_, job, [&] {
    return core_.stopping || (!is_sweep && (urgent_ > 0 || adoptions_ != adoptions));
  });
  lock.lock();
  if (!ran.ok()) troubles_[job.id] = ran;
  return ran;
}

void Scheduler::Work(Station& station) {
  std::unique_lock lock(mutex_);
  while (!core_.stopping) {
    const int64_t wakes = wakes_, adoptions = adoptions_;
    lock.unlock();
    bool found = false;
    const absl::Status ran = RunNext(station, found);
    if (!ran.ok())
      spdlog::error("jobs on {} must wait: {}", station.info().id, std::string(ran.message()));
    lock.lock();
    if (!ran.ok()) {
      woken_.wait_for(lock, kRetryInterval,
                      [&] { return core_.stopping || adoptions_ != adoptions; });
    } else if (!found) {
      woken_.wait_for(lock, kPollInterval, [&] { return wakes_ != wakes; });
    }
  }
}

}  // namespace hone
