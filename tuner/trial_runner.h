// Runs candidates on one device: keeps a worker going, blames the right party when it fails, and
// keeps out of serving's way.

#ifndef HONE_TUNER_TRIAL_RUNNER_H_
#define HONE_TUNER_TRIAL_RUNNER_H_

#include <memory>
#include <optional>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "db/records.h"
#include "kernels/core/config.h"
#include "kernels/core/problem.h"
#include "tuner/build_pool.h"
#include "tuner/lease.h"
#include "tuner/tuner.h"
#include "tuner/worker/process.h"

namespace hone {

// How a candidate failed; nothing if the error is not a candidate's fault.
std::optional<db::Outcome> FaultOf(const absl::Status& status);

// Whether the worker was killed from outside, as when memory runs out, which says nothing of the
// candidate.
bool WasKilled(const absl::Status& status);

// Whether the driver crashed or failed with no candidate to blame, as it might in any process.
bool IsDriverFault(const absl::Status& status);

// For one thread at a time. Times are microseconds a call.
class TrialRunner {
 public:
  enum class Purpose { kTuning, kRacing, kVerifying, kTiming };  // the first two yield to serving

  struct Turn {
    Descriptor device;
    Descriptor host;  // shared, for a GPU: its worker keeps the host's cores busy too
  };

  struct Timing {
    double kernel_us = 0;
    bool disturbed = false;
  };

  TrialRunner(DeviceInfo device, TunerOptions options);

  // Comes before the rest, and again for each problem. Starts no process.
  absl::Status Begin(const Problem& problem, Purpose purpose, Cancelled cancelled);

  // Tuning verifies and times only while it has a turn.
  absl::StatusOr<Turn> TakeTurn();

  // Builds the config and checks its results. The time is that of one cold run.
  absl::StatusOr<Timing> Verify(const Config& config);

  // One timing of a config that was verified lately, with no failure since. Short kernels are
  // repeated until the timer resolves them, and a timing that serving disturbed is taken again.
  absl::StatusOr<double> Time(const Config& config, double expected_us);

  // Runs a user's kernel on the caller's operands, which may be of any device.
  absl::StatusOr<double> Serve(const Config& config, const Operands& operands);

  // The noise in the timings since the last call, or 0 if the options ignore noise.
  double TakeNoise();

  // A request about the device itself, which needs no Begin.
  worker::Reply AskOfDevice(const worker::Request& request);

  // A clock that stands still while tuning waits or is paused.
  double WorkSeconds() const;

  const DeviceInfo& device() const { return device_; }
  const TunerOptions& options() const { return options_; }
  bool has_worker() const { return worker_ != nullptr; }
  Lease& lease() { return *lease_; }
  BuildPool* builders() { return builders_.get(); }  // null where nothing is built ahead

 private:
  // How far the worker has got with the problem.
  enum class Stage { kNothing, kOpened, kLoaded, kAdopted };

  bool yields() const { return purpose_ <= Purpose::kRacing; }
  worker::Launch MakeLaunch() const;
  absl::Status StartWorker();
  absl::Status Reach(Stage stage);
  absl::Status Build(const Config& config, Stage stage = Stage::kLoaded);
  absl::StatusOr<Timing> Check(worker::Request::Verb verb, const Config& config);
  absl::Status AdoptBaseline(const Config& candidate);
  absl::StatusOr<Timing> BuildAndCheck(const Config& config);
  absl::Status OutliveDriverCache(absl::FunctionRef<absl::Status()> attempt);
  absl::Status RuleOutMachine(absl::Status failure);
  void Gauge(const worker::Request& request, const worker::Answer& answer);
  absl::Status AwaitQuiet();
  absl::StatusOr<Timing> Ask(const worker::Request& request, double seconds);
  absl::StatusOr<double> TimeUndisturbed(const worker::Request& request, double expected_us);
  double RunTimeout(double expected_us) const;
  void Dismiss();

  const DeviceInfo device_;
  const TunerOptions options_;
  std::unique_ptr<Lease> lease_;
  std::unique_ptr<Lease> host_lease_;  // for a GPU
  std::unique_ptr<worker::Process> worker_;
  std::unique_ptr<BuildPool> builders_;

  std::optional<Problem> problem_;
  Purpose purpose_ = Purpose::kVerifying;
  Cancelled cancelled_;
  Stage stage_ = Stage::kNothing;
  double fastest_us_ = 0;
  double longest_check_seconds_ = 0;
  bool has_run_trivial_kernel_ = false;

  // The configs that may give a user's kernel its expected outputs, and how any has failed.
  std::vector<std::pair<Config, absl::Status>> baselines_;
  std::optional<Config> settled_baseline_;  // comes first

  double idle_seconds_ = 0;
  NoiseGauge gauge_;
  RunQueue run_queue_;  // the worker's, at its last answer
};

}  // namespace hone

#endif  // HONE_TUNER_TRIAL_RUNNER_H_
