// The cache as one HTML page, with no script and nothing to fetch.

#ifndef HONE_SERVER_ENGINE_REPORT_REPORT_H_
#define HONE_SERVER_ENGINE_REPORT_REPORT_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "db/store.h"
#include "server/engine/cache/cache.h"
#include "server/engine/context.h"

namespace hone {

struct ProblemReport {
  // 0 where a time is missing.
  double Speedup() const;

  // The time that the device's arithmetic or its memory needs at least, whichever is more, over the
  // kernel's time. 0 with no measured limit.
  double ShareOfLimit() const;
  bool BoundByArithmetic() const;

  CacheEntry entry;
  double flops = 0;
  double bytes = 0;
  std::optional<db::Peak> peak;
  std::vector<db::Trial> trials;  // of the search, oldest first; none if they are not shown
};

struct ReportData {
  absl::Time at;
  std::vector<ProblemReport> problems;  // those of one device are together
  std::vector<TimedPiece> pieces;       // of users' models
  int64_t left_out = 0;                 // entries beyond what a page can hold
};

// Measures the limits of this machine's devices on the way.
absl::StatusOr<ReportData> GatherReport(EngineContext& context, const db::Filter& filter,
                                        const Cancelled& cancelled);

std::string RenderReport(const ReportData& data);

}  // namespace hone

#endif  // HONE_SERVER_ENGINE_REPORT_REPORT_H_
