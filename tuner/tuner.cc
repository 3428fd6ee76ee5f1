#include "tuner/tuner.h"

#include <utility>

#include "base/status.h"
#include "tuner/measure.h"
#include "tuner/trial_runner.h"
#include "tuner/tuning.h"

namespace hone {

std::filesystem::path DefaultWorkerProgram() {
  std::error_code unreadable;
  return std::filesystem::read_symlink("/proc/self/exe", unreadable).parent_path() / "hone-worker";
}

Tuner::Tuner(DeviceInfo device, TunerOptions options)
    : trial_runner_(std::make_unique<TrialRunner>(std::move(device), std::move(options))) {}

Tuner::~Tuner() = default;

absl::StatusOr<TuneResult> Tuner::Tune(const Problem& problem, db::Store& store,
                                       const TuneOptions& options) {
  return RunTuning(problem, options, store, *trial_runner_);
}

absl::Status Tuner::Verify(const Problem& problem, const Config& config,
                           const Cancelled& cancelled) {
  if (problem.empty()) return absl::OkStatus();
  HONE_RETURN_IF_ERROR(trial_runner_->Begin(problem, TrialRunner::Purpose::kVerifying, cancelled));
  const Lease::Hold hold = trial_runner_->lease().Serve();
  return trial_runner_->Verify(config).status();
}

absl::StatusOr<double> Tuner::Time(const Problem& problem, const Config& config,
                                   const Cancelled& cancelled) {
  if (problem.empty()) return 0;
  HONE_RETURN_IF_ERROR(trial_runner_->Begin(problem, TrialRunner::Purpose::kTiming, cancelled));
  const Lease::Hold hold = trial_runner_->lease().Serve();
  return Measure(*trial_runner_, config, /*best_us=*/0, /*samples=*/31);
}

}  // namespace hone
