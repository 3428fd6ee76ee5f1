#include <algorithm>
#include <map>

#include "absl/time/clock.h"
#include "base/status.h"
#include "kernels/core/problem_text.h"
#include "server/engine/cache/entry_view.h"
#include "server/engine/cache/peaks.h"
#include "server/engine/report/report.h"

namespace hone {
namespace {

// A browser copes with this many rows, and with the charts of this many.
constexpr size_t kMaxRows = 2000;
constexpr size_t kMaxCharted = 200;

// Times under different stamps are not comparable.
absl::StatusOr<std::vector<db::Trial>> SearchOf(const EngineContext& context,
                                                const db::Entry& entry, const CacheEntry& view) {
  HONE_ASSIGN_OR_RETURN(std::vector<db::Trial> trials, context.store->Trials(entry.subject.key));
  const db::IsCurrent is_current = CurrentFor(context, entry);
  std::erase_if(trials, [&](const db::Trial& trial) {
    return trial.purpose != db::Purpose::kSearch || trial.stamp.driver != view.driver ||
           (!view.stale && !is_current(trial.config, trial.stamp));
  });
  return trials;
}

// Local hardware is measured again, since it may have been busy the last time.
absl::StatusOr<std::optional<db::Peak>> BestPeak(EngineContext& context, const std::string& model,
                                                 DType dtype) {
  std::optional<db::Peak> fresh;
  if (ManagedDevice* managed = context.devices.WithModel(model)) {
    if (auto measured = MeasurePeak(context, *managed, dtype); measured.ok()) fresh = *measured;
  }
  HONE_ASSIGN_OR_RETURN(const std::vector<db::Peak> known, context.store->Peaks());
  for (const db::Peak& peak : known) {
    if (peak.model == model && peak.dtype == NameOf(dtype)) return peak;
  }
  return fresh;
}

}  // namespace

double ProblemReport::Speedup() const {
  return entry.kernel_us > 0 ? entry.default_us / entry.kernel_us : 0;
}

bool ProblemReport::BoundByArithmetic() const {
  return peak ? flops * peak->bytes_per_second > bytes * peak->flops : flops > 0;
}

double ProblemReport::ShareOfLimit() const {
  if (!peak || peak->flops <= 0 || peak->bytes_per_second <= 0 || entry.kernel_us <= 0) return 0;
  return std::max(flops / peak->flops, bytes / peak->bytes_per_second) / (entry.kernel_us * 1e-6);
}

absl::StatusOr<ReportData> GatherReport(EngineContext& context, const db::Filter& filter,
                                        const Cancelled& cancelled) {
  std::map<std::pair<std::string, DType>, std::optional<db::Peak>> peaks;
  ReportData data = {.at = absl::Now()};
  HONE_RETURN_IF_ERROR(ForEachEntry(context, filter, [&](const db::Entry& entry) -> absl::Status {
    HONE_RETURN_IF_ERROR(Cancellation(cancelled));
    if (data.problems.size() == kMaxRows) {
      ++data.left_out;
      return absl::OkStatus();
    }
    HONE_ASSIGN_OR_RETURN(const Problem problem, ParseStoredProblem(entry.subject.problem));
    ProblemReport& report = data.problems.emplace_back();
    HONE_ASSIGN_OR_RETURN(report.entry, Describe(context, entry));
    report.flops = problem.flops();
    report.bytes = problem.bytes_moved();

    const std::pair key(entry.subject.key.model, PeakDType(problem));
    if (!peaks.contains(key)) {
      HONE_ASSIGN_OR_RETURN(peaks[key], BestPeak(context, key.first, key.second));
    }
    report.peak = peaks[key];
    if (data.problems.size() > kMaxCharted) return absl::OkStatus();
    HONE_ASSIGN_OR_RETURN(report.trials, SearchOf(context, entry, report.entry));
    return absl::OkStatus();
  }));
  // Each dtype's peak has its own measurement of the same memory.
  for (ProblemReport& report : data.problems) {
    for (const auto& [key, peak] : peaks) {
      if (!peak || !report.peak || peak->model != report.peak->model) continue;
      report.peak->bytes_per_second =
          std::max(report.peak->bytes_per_second, peak->bytes_per_second);
    }
  }
  return data;
}

}  // namespace hone
