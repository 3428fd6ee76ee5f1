#include "tuner/trial_runner.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <fstream>
#include <random>
#include <thread>
#include <utility>
#include <vector>

#include "absl/strings/cord.h"
#include "base/memory_file.h"
#include "base/status.h"
#include "kernels/core/catalog.h"
#include "tuner/clock.h"
#include "tuner/statistics.h"

namespace hone {
namespace {

using worker::Request;

constexpr absl::string_view kOutcomeUrl = "hone/outcome";
constexpr absl::string_view kDriverUrl = "hone/driver-fault";

// One timing lasts at least this long. A GPU's clock is steady, but each launch costs the host more
// than a short kernel takes.
double EnoughMicroseconds(const DeviceInfo& device) { return device.is_gpu ? 400 : 2000; }

// OpenCL drivers for CPUs finish compiling at the first launch, through a cache of their own.
bool BuildsLate(const DeviceInfo& device) {
  return device.backend == Backend::kOpenCl && !device.is_gpu;
}

absl::Status DriverFault(absl::Status status) {
  status.SetPayload(kDriverUrl, {});
  return status;
}

absl::Status Fault(db::Outcome outcome, absl::string_view what, const absl::Status& cause) {
  absl::Status status = FailedPrecondition(what, ": ", cause.message());
  status.SetPayload(kOutcomeUrl, absl::Cord(db::NameOf(outcome)));
  return status;
}

// `failure` is the reply of a worker that lives, or else how the worker was lost.
absl::Status Blame(Request::Verb verb, const absl::Status& failure, bool lost) {
  using enum db::Outcome;
  if (absl::IsCancelled(failure)) return failure;
  if (lost && absl::IsUnavailable(failure)) {
    return Aborted("the worker was lost: ", failure.message());
  }
  if (verb <= Request::kLoad) {
    const bool keeps_code = absl::IsResourceExhausted(failure) || absl::IsUnavailable(failure);
    const absl::Status status(keeps_code ? failure.code() : absl::StatusCode::kInternal,
                              absl::StrCat("the worker cannot set up: ", failure.message()));
    return lost ? DriverFault(status) : status;
  }
  // The disk or the memory may have room later.
  if (!lost && (absl::IsUnavailable(failure) || absl::IsResourceExhausted(failure))) return failure;
  if (lost && absl::IsAborted(failure)) return Fault(kCrashed, "crashed", failure);
  if (lost) return Fault(kTimedOut, "hung", failure);
  if (verb == Request::kBuild) return Fault(kBuildFailed, "failed to build", failure);
  if (absl::IsDataLoss(failure)) return Fault(kWrong, "wrong result", failure);
  return Fault(kLaunchFailed, "failed to run", failure);
}

// Far longer than any sane kernel, or the making of its test data, should take.
double GenerousSeconds(const Problem& problem) {
  return problem.flops() / 1e8 + problem.bytes_moved() / 1e7;
}

}  // namespace

std::optional<db::Outcome> FaultOf(const absl::Status& status) {
  const auto name = status.GetPayload(kOutcomeUrl);
  return name ? db::OutcomeNamed(std::string(*name)) : std::nullopt;
}

bool WasKilled(const absl::Status& status) { return absl::IsAborted(status); }

bool IsDriverFault(const absl::Status& status) { return status.GetPayload(kDriverUrl).has_value(); }

TrialRunner::TrialRunner(DeviceInfo device, TunerOptions options)
    : device_(std::move(device)), options_(std::move(options)) {}

absl::Status TrialRunner::Begin(const Problem& problem, Purpose purpose, Cancelled cancelled) {
  if (device_.is_gpu && !host_lease_) {
    HONE_ASSIGN_OR_RETURN(host_lease_, Lease::Open(options_.lease_directory, DeviceInfo()));
  }
  if (!lease_) {
    HONE_ASSIGN_OR_RETURN(lease_, Lease::Open(options_.lease_directory, device_));
  }
  // A worker that pauses for requests cannot answer one.
  if ((purpose <= Purpose::kRacing) != yields()) Dismiss();
  const bool asks = problem.user() && problem.user()->needs_baseline && options_.baseline_of;
  const std::optional<Config> settled = asks ? options_.baseline_of(problem) : std::nullopt;
  // A user's kernel is served from workers, so its calls find it ready.
  if (std::exchange(settled_baseline_, settled) != settled || !problem.user() || !problem_ ||
      problem_->identity() != problem.identity()) {
    stage_ = Stage::kNothing;
    baselines_.clear();
    fastest_us_ = longest_check_seconds_ = 0;
    has_run_trivial_kernel_ = false;
  }
  problem_ = problem;
  purpose_ = purpose;
  cancelled_ = std::move(cancelled);
  gauge_ = NoiseGauge();

  if (purpose == Purpose::kTuning && device_.is_gpu && !device_.exclusive && !builders_ &&
      !options_.device.program_cache.empty()) {
    const worker::Launch launch{
        options_.worker_program, device_.id, options_.device.program_cache,
        options_.background ? worker::Priority::kIdle : worker::Priority::kLow};
    builders_ =
        std::make_unique<BuildPool>(launch, device_, *host_lease_, options_.build_timeout_seconds);
  }
  return absl::OkStatus();
}

absl::StatusOr<TrialRunner::Turn> TrialRunner::TakeTurn() {
  const double start = WorkSeconds();
  Turn turn;
  HONE_ASSIGN_OR_RETURN(turn.device, lease_->TakeTurn(Lease::Turn::kExclusive, cancelled_));
  if (host_lease_) {
    HONE_ASSIGN_OR_RETURN(turn.host, host_lease_->TakeTurn(Lease::Turn::kShared, cancelled_));
  }
  idle_seconds_ += WorkSeconds() - start;
  return turn;
}

absl::StatusOr<TrialRunner::Timing> TrialRunner::Verify(const Config& config) {
  absl::StatusOr<Timing> timing;
  const auto attempt = [&] { return (timing = BuildAndCheck(config)).status(); };
  if (problem_->user()) {
    // Its failures are most likely its own.
    absl::Status status = attempt();
    if (FaultOf(status) != db::Outcome::kWrong &&
        (FaultOf(status) != db::Outcome::kBuildFailed || !has_run_trivial_kernel_)) {
      status = RuleOutMachine(status);
    }
    if (!IsDriverFault(status)) return status.ok() ? timing : status;
    baselines_.clear();
  }
  HONE_RETURN_IF_ERROR(OutliveDriverCache(attempt));
  return timing;
}

absl::StatusOr<double> TrialRunner::Serve(const Config& config, const Operands& operands) {
  int64_t bytes = 0;
  for (const auto* tensors : {&problem_->inputs(), &problem_->outputs()}) {
    for (const TensorSpec& tensor : *tensors) bytes += tensor.bytes();
  }
  HONE_ASSIGN_OR_RETURN(const MemoryFile file, MemoryFile::Create(bytes));
  absl::Span<std::byte> rest = file.bytes();
  const auto next = [&](const TensorSpec& tensor) {
    return std::exchange(rest, rest.subspan(tensor.bytes())).first(tensor.bytes());
  };
  Request request = {Request::kServe, config.ToString(), 1, file.descriptor()};
  const std::vector<TensorSpec>& arrays = problem_->user()->arrays;
  for (size_t i = 0; i < operands.inputs.size(); ++i) {
    const TensorSpec& input = problem_->inputs()[i];
    absl::StrAppend(&request.text, "\n",
                    std::ranges::find(arrays, input.name, &TensorSpec::name) - arrays.begin());
    HONE_RETURN_IF_ERROR(operands.inputs[i]->Read(0, next(input)));
  }
  HONE_RETURN_IF_ERROR(Build(config, Stage::kOpened));
  HONE_ASSIGN_OR_RETURN(const Timing timing,
                        Ask(request, options_.build_timeout_seconds + GenerousSeconds(*problem_)));
  for (size_t i = 0; i < operands.outputs.size(); ++i)
    HONE_RETURN_IF_ERROR(operands.outputs[i]->Write(0, next(problem_->outputs()[i])));
  return timing.kernel_us;
}

worker::Reply TrialRunner::AskOfDevice(const Request& request) {
  worker::Reply answer;
  HONE_RETURN_IF_ERROR(OutliveDriverCache([&] {
    HONE_RETURN_IF_ERROR(StartWorker());
    const auto reply = worker_->Call(request, 2 * options_.build_timeout_seconds, cancelled_);
    answer = reply.ok() ? *reply : worker::Reply(Blame(request.verb, reply.status(), true));
    Dismiss();
    return answer.status();
  }));
  return answer;
}

// If `attempt` crashes or cannot build, it is repeated under a new salt, which stays if that helps.
absl::Status TrialRunner::OutliveDriverCache(absl::FunctionRef<absl::Status()> attempt) {
  const absl::Status first = attempt();
  const auto fault = FaultOf(first);
  const bool may_be_the_cache =
      fault == db::Outcome::kCrashed || fault == db::Outcome::kBuildFailed || IsDriverFault(first);
  if (!BuildsLate(device_) || !may_be_the_cache) return RuleOutMachine(first);

  const std::filesystem::path file = SaltFile(options_.device);
  uint32_t old_salt = 0;
  std::ifstream(file) >> old_salt;
  std::error_code ignored;
  std::filesystem::create_directories(file.parent_path(), ignored);
  std::ofstream(file) << std::random_device()();
  Dismiss();
  absl::Status second = RuleOutMachine(attempt());
  if (!second.ok()) std::ofstream(file) << old_salt;
  return second;
}

// A candidate is blamed only if a new worker can run a trivial kernel.
absl::Status TrialRunner::RuleOutMachine(absl::Status failure) {
  if (!FaultOf(failure) || device_.backend == Backend::kCpu) return failure;
  HONE_RETURN_IF_ERROR(StartWorker());
  const absl::Status control = Ask({Request::kSelfTest}, options_.build_timeout_seconds).status();
  has_run_trivial_kernel_ = control.ok();
  if (control.ok()) return failure;
  if (absl::IsCancelled(control)) return control;
  return DriverFault(Internal(device_.id,
                              " cannot run even a trivial kernel, so its driver or its ",
                              "machine is at fault. The config ", failure.message()));
}

absl::Status TrialRunner::Build(const Config& config, Stage stage) {
  HONE_RETURN_IF_ERROR(Reach(stage));
  return Ask({Request::kBuild, config.ToString()}, options_.build_timeout_seconds).status();
}

absl::StatusOr<TrialRunner::Timing> TrialRunner::Check(Request::Verb verb, const Config& config) {
  double extra = BuildsLate(device_) ? options_.build_timeout_seconds : 0;
  // Nothing says what a user's kernel should take until one has run. Hangs are then to be expected.
  if (problem_->user()) {
    constexpr double kLeastSeconds = 6;
    extra = fastest_us_ == 0 ? options_.build_timeout_seconds
                             : std::min(extra, kLeastSeconds + 8 * longest_check_seconds_);
  }
  const double start = WorkSeconds();
  HONE_ASSIGN_OR_RETURN(const Timing timing,
                        Ask({verb, config.ToString()}, RunTimeout(fastest_us_) + extra));
  longest_check_seconds_ = std::max(longest_check_seconds_, WorkSeconds() - start);
  if (fastest_us_ == 0 || timing.kernel_us < fastest_us_) fastest_us_ = timing.kernel_us;
  return timing;
}

// Unless one is settled, the baseline is the first default that runs, or failing that the first
// candidate that does. A fault that comes back is the candidate's.
absl::Status TrialRunner::AdoptBaseline(const Config& candidate) {
  const auto adopt = [&](const Config& config) {
    HONE_RETURN_IF_ERROR(Build(config));
    return Check(Request::kAdopt, config).status();
  };
  if (baselines_.empty()) {
    if (settled_baseline_) baselines_.emplace_back(*settled_baseline_, absl::OkStatus());
    for (Config& config : Defaults(*problem_, device_)) {
      if (config != settled_baseline_) baselines_.emplace_back(std::move(config), absl::OkStatus());
    }
  }
  bool candidate_runs = false;
  for (auto& [config, fault] : baselines_) {
    if (!fault.ok() && config != candidate) continue;
    // The search goes past the first only for a candidate that is worth it.
    if (config != candidate && &config != &baselines_[0].first &&
        !std::exchange(candidate_runs, true))
      HONE_RETURN_IF_ERROR(adopt(candidate));
    const absl::Status status = fault.ok() ? adopt(config) : fault;
    if (FaultOf(status)) fault = status;
    if (!FaultOf(status) || config == candidate) return status;
  }
  HONE_RETURN_IF_ERROR(adopt(candidate));
  baselines_.emplace_back(candidate, absl::OkStatus());
  return absl::OkStatus();
}

absl::StatusOr<TrialRunner::Timing> TrialRunner::BuildAndCheck(const Config& config) {
  HONE_RETURN_IF_ERROR(Build(config));
  if (problem_->user() && problem_->user()->needs_baseline && stage_ != Stage::kAdopted) {
    HONE_RETURN_IF_ERROR(AdoptBaseline(config));
    stage_ = Stage::kAdopted;
    HONE_RETURN_IF_ERROR(Build(config));
  }
  return Check(Request::kVerify, config);
}

absl::StatusOr<double> TrialRunner::Time(const Config& config, double expected_us) {
  const double enough_us = EnoughMicroseconds(device_);
  const double most_calls = device_.is_gpu ? 64 : 4096;
  while (true) {
    // A GPU's timestamps add microseconds to a lone launch, which a burst spreads out.
    const double least_calls = device_.is_gpu && expected_us < 2000 ? 3 : 1;
    const double calls = std::clamp(std::ceil(enough_us / expected_us), least_calls, most_calls);
    const Request request{Request::kTime, config.ToString(), static_cast<int64_t>(calls)};
    const absl::StatusOr<double> time = TimeUndisturbed(request, calls * expected_us);
    if (!time.ok()) return RuleOutMachine(time.status());
    expected_us = *time;
    constexpr double kClockTickUs = 1e-3;
    if (calls == most_calls) return std::max(expected_us, kClockTickUs);
    if (calls * expected_us >= enough_us / 3) return expected_us;
  }
}

void TrialRunner::Gauge(const Request& request, const worker::Answer& answer) {
  const double enough_us = EnoughMicroseconds(device_);
  if (device_.is_gpu) {
    // A launch takes some tens of microseconds. One behind another process waits out its turn.
    constexpr double kLaunchUs = 200;
    if (request.verb != Request::kTime) return;
    gauge_.Add((answer.second - kLaunchUs) / std::max(enough_us, answer.first * request.calls));
    return;
  }
  const RunQueue before = std::exchange(run_queue_, worker_->run_queue());
  if (request.verb < Request::kVerify) return;
  gauge_.Add((run_queue_.waiting - before.waiting) /
             std::max(run_queue_.running - before.running, enough_us / 1e6));
}

double TrialRunner::TakeNoise() {
  const double noise = std::exchange(gauge_, NoiseGauge()).Noise(!device_.is_gpu);
  return options_.ignore_noise ? 0 : noise;
}

double TrialRunner::WorkSeconds() const {
  return SteadySeconds() - idle_seconds_ - (worker_ ? worker_->paused_seconds() : 0);
}

worker::Launch TrialRunner::MakeLaunch() const {
  worker::Launch launch{options_.worker_program, device_.id, options_.device.program_cache};
  if (device_.backend == Backend::kCpu)
    launch.settings = {absl::StrCat("HONE_THREADS=", device_.compute_units)};
  if (!yields()) return launch;
  launch.yields_to = lease_.get();
  launch.pause = !device_.is_gpu;
  if (options_.background && !device_.is_gpu) launch.priority = worker::Priority::kIdle;
  return launch;
}

absl::Status TrialRunner::StartWorker() {
  if (worker_) return absl::OkStatus();
  if (device_.exclusive && options_.vacate) options_.vacate();
  HONE_ASSIGN_OR_RETURN(worker_, worker::Process::Start(MakeLaunch(), cancelled_));
  run_queue_ = {};
  return absl::OkStatus();
}

absl::Status TrialRunner::Reach(Stage stage) {
  HONE_RETURN_IF_ERROR(StartWorker());
  const double seconds = 60 + GenerousSeconds(*problem_);
  if (stage_ == Stage::kNothing) {
    HONE_RETURN_IF_ERROR(Ask(worker::OpenRequest(*problem_), seconds).status());
    stage_ = Stage::kOpened;
  }
  if (stage_ >= stage) return absl::OkStatus();
  const bool for_timing = purpose_ != Purpose::kVerifying;
  HONE_RETURN_IF_ERROR(Ask({Request::kLoad, "", for_timing}, seconds).status());
  stage_ = Stage::kLoaded;
  return absl::OkStatus();
}

absl::Status TrialRunner::AwaitQuiet() {
  const double start = WorkSeconds();
  while (true) {
    HONE_RETURN_IF_ERROR(Cancellation(cancelled_));
    if (!yields() || !(lease_->serving() || worker_->paused())) break;
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  idle_seconds_ += WorkSeconds() - start;
  return absl::OkStatus();
}

absl::StatusOr<TrialRunner::Timing> TrialRunner::Ask(const Request& request, double seconds) {
  HONE_RETURN_IF_ERROR(AwaitQuiet());
  const uint32_t epoch = lease_->epoch();
  const absl::StatusOr<worker::Reply> reply = worker_->Call(request, seconds, cancelled_);
  if (reply.ok() && reply->ok()) {
    const bool disturbed = lease_->epoch() != epoch || lease_->serving();
    if (purpose_ != Purpose::kVerifying) Gauge(request, **reply);
    return Timing{(*reply)->first, yields() && disturbed};
  }
  // Code that ran and failed may have damaged the worker's memory or the device's context.
  if (!reply.ok() || request.verb != Request::kBuild || absl::IsAborted(reply->status())) Dismiss();
  return Blame(request.verb, reply.ok() ? reply->status() : reply.status(), !reply.ok());
}

absl::StatusOr<double> TrialRunner::TimeUndisturbed(const Request& request, double expected_us) {
  // A kernel that is longer than the gaps between requests is disturbed every time. Then its times
  // less the pauses have to do.
  const size_t attempts = expected_us < 10e3 ? 25 : 3;
  std::vector<double> net_times;
  while (net_times.size() < attempts) {
    HONE_RETURN_IF_ERROR(AwaitQuiet());
    const double paused_before = worker_->paused_seconds();
    HONE_ASSIGN_OR_RETURN(const Timing timing, Ask(request, RunTimeout(expected_us)));
    if (!timing.disturbed) return timing.kernel_us;
    const double paused_us = (worker_->paused_seconds() - paused_before) * 1e6 / request.calls;
    net_times.push_back(timing.kernel_us - (paused_us < timing.kernel_us / 2 ? paused_us : 0));
  }
  return Median(net_times);
}

double TrialRunner::RunTimeout(double expected_us) const {
  const double checking = problem_->bytes_moved() / 1e8;
  const double running = expected_us > 0 ? 100 * expected_us / 1e6 : GenerousSeconds(*problem_);
  return options_.run_timeout_seconds + checking + running;
}

void TrialRunner::Dismiss() {
  if (worker_) idle_seconds_ += worker_->paused_seconds();
  worker_ = nullptr;
  stage_ = Stage::kNothing;
}

}  // namespace hone
