#include "tuner/tuner.h"

#include <utility>

#include "status/macros.h"
#include "tuner/measure.h"
#include "tuner/tuning.h"
#include "tuner/workshop.h"

namespace hone {

std::filesystem::path DefaultWorkerProgram() {
  std::error_code unreadable;
  return std::filesystem::read_symlink("/proc/self/exe", unreadable).parent_path() / "hone-worker";
}

Tuner::Tuner(DeviceInfo device, TunerOptions options)
    : workshop_(std::make_unique<Workshop>(std::move(device), std::move(options))) {}

Tuner::~Tuner() = default;

absl::StatusOr<TuneResult> Tuner::Tune(const Problem& problem, db::Store& store,
                                       const TuneOptions& options) {
  return RunTuning(problem, options, store, *workshop_);
}

absl::Status Tuner::Verify(const Problem& problem, const Config& config,
                           const Cancelled& cancelled) {
  if (problem.empty()) return absl::OkStatus();
  HONE_RETURN_IF_ERROR(workshop_->Begin(problem, Workshop::Purpose::kVerifying, cancelled));
  const Lease::Hold hold = workshop_->lease().Serve();
  return workshop_->Verify(config).status();
}

absl::StatusOr<double> Tuner::Time(const Problem& problem, const Config& config,
                                   const Cancelled& cancelled) {
  if (problem.empty()) return 0;
  HONE_RETURN_IF_ERROR(workshop_->Begin(problem, Workshop::Purpose::kTiming, cancelled));
  const Lease::Hold hold = workshop_->lease().Serve();
  return Measure(*workshop_, config, /*best_us=*/0, /*samples=*/31);
}

}  // namespace hone
