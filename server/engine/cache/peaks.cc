#include "server/engine/cache/peaks.h"

#include "absl/time/clock.h"
#include "base/status.h"

namespace hone {

DType PeakDType(const Problem& problem) {
  return problem.flops() > 0 && IsFloat(problem.dtype()) ? problem.dtype() : DType::kF32;
}

absl::StatusOr<db::Peak> MeasurePeak(EngineContext& context, ManagedDevice& managed, DType dtype) {
  const std::lock_guard lock(managed.peaks_mutex);
  auto& [peak, measured_at] = managed.peaks[dtype];
  if (absl::Now() - measured_at > absl::Minutes(10)) {
    const Lease::Hold hold = managed.lease->Serve();
    HONE_ASSIGN_OR_RETURN(const DeviceLimits limits,
                          context.NewTuner(managed)->MeasureLimits(dtype));
    peak = {managed.model, std::string(NameOf(dtype)), limits.bytes_per_second, limits.flops};
    measured_at = absl::Now();
  }
  context.store->RecordPeak(peak).IgnoreError();
  return peak;
}

absl::Status EnsurePeak(EngineContext& context, ManagedDevice& managed, DType dtype) {
  HONE_ASSIGN_OR_RETURN(const std::vector<db::Peak> known, context.store->Peaks());
  for (const db::Peak& peak : known) {
    if (peak.model == managed.model && peak.dtype == NameOf(dtype)) return absl::OkStatus();
  }
  return MeasurePeak(context, managed, dtype).status();
}

}  // namespace hone
