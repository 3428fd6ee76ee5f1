#include "tuner/build_pool.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "base/status.h"

namespace hone {
namespace {

// One process, started when first needed.
class Builder {
 public:
  Builder(const worker::Launch& launch, Cancelled cancelled, double timeout_seconds)
      : launch_(launch), cancelled_(std::move(cancelled)), timeout_seconds_(timeout_seconds) {}

  bool started() const { return process_ != nullptr; }

  // Starts the process if need be. Its first problem makes it open the device.
  absl::Status Open(const Problem& problem) {
    if (!process_) {
      HONE_ASSIGN_OR_RETURN(process_, worker::Process::Start(launch_, cancelled_));
      problem_.clear();
    }
    if (problem.identity() != problem_) HONE_RETURN_IF_ERROR(Ask(worker::OpenRequest(problem)));
    problem_ = problem.identity();
    return absl::OkStatus();
  }

  absl::Status Build(const Problem& problem, const Config& config, Lease& host) {
    HONE_ASSIGN_OR_RETURN(const Descriptor turn, host.TakeTurn(Lease::Turn::kShared, cancelled_));
    HONE_RETURN_IF_ERROR(Open(problem));
    return Ask({worker::Request::kBuild, config.ToString()});
  }

 private:
  absl::Status Ask(const worker::Request& request) {
    const auto reply = process_->Call(request, timeout_seconds_, cancelled_);
    if (reply.ok()) return reply->status();
    process_ = nullptr;
    return reply.status();
  }

  const worker::Launch& launch_;
  const Cancelled cancelled_;
  const double timeout_seconds_;
  std::unique_ptr<worker::Process> process_;
  std::string problem_;
};

}  // namespace

int BuildPool::SizeFor(const DeviceInfo& device) {
  // Each builder has a context of its own, which can take half a gigabyte of the device's memory.
  constexpr int64_t kMemoryPerBuilder = int64_t{4} << 30;
  const int64_t spare_cores = int64_t{std::thread::hardware_concurrency()} - 2;
  return std::clamp<int>(std::min(spare_cores, device.memory_bytes / kMemoryPerBuilder), 1, 14);
}

BuildPool::BuildPool(worker::Launch launch, const DeviceInfo& device, Lease& host,
                     double timeout_seconds)
    : launch_(std::move(launch)),
      host_(host),
      timeout_seconds_(timeout_seconds),
      // OpenCL's builders each need a context. A driver opens those one at a time, so builders that
      // start together are all late.
      most_starting_(device.backend == Backend::kCuda ? 4 : 1) {
  for (int i = 0; i < SizeFor(device); ++i)
    builders_.emplace_back(std::bind_front(&BuildPool::Work, this));
}

void BuildPool::Clear() {
  const std::lock_guard lock(mutex_);
  waiting_.clear();
  built_.clear();
  outstanding_ = 0;
  ++batch_;
}

bool BuildPool::hungry() const {
  // Any more would be chosen without the results that should guide the choice.
  constexpr size_t kSpare = 2;
  const std::lock_guard lock(mutex_);
  return outstanding_ < builders_.size() + kSpare;
}

bool BuildPool::empty() const {
  const std::lock_guard lock(mutex_);
  return outstanding_ == 0;
}

void BuildPool::Submit(const Problem& problem, const Config& config) {
  const std::lock_guard lock(mutex_);
  waiting_.push_back({problem, config, batch_});
  ++outstanding_;
  ordered_.notify_all();
}

std::optional<Config> BuildPool::Take(std::chrono::milliseconds patience) {
  std::unique_lock lock(mutex_);
  if (!finished_.wait_for(lock, patience, [this] { return !built_.empty(); })) return std::nullopt;
  Config config = std::move(built_.front());
  built_.pop_front();
  --outstanding_;
  return config;
}

void BuildPool::Work(const std::stop_token& stop) {
  Builder builder(
      launch_, [stop] { return stop.stop_requested(); }, timeout_seconds_);
  std::unique_lock lock(mutex_);
  const auto has_work = [&] {
    return !waiting_.empty() && (builder.started() || starting_ < most_starting_);
  };
  while (ordered_.wait(lock, stop, has_work) && !stop.stop_requested()) {
    if (!builder.started()) {
      const Problem problem = waiting_.front().problem;
      ++starting_;
      lock.unlock();
      builder.Open(problem).IgnoreError();
      lock.lock();
      --starting_;
      ordered_.notify_all();
      if (waiting_.empty()) continue;
    }
    Order order = std::move(waiting_.front());
    waiting_.pop_front();
    lock.unlock();
    builder.Build(order.problem, order.config, host_).IgnoreError();
    lock.lock();
    if (order.batch != batch_) continue;
    built_.push_back(std::move(order.config));
    finished_.notify_one();
  }
  lock.unlock();
}

}  // namespace hone
