// Sweep files: CSV with one problem a row. docs/sweeps.md has the format.

#ifndef HONE_TUNER_SWEEP_SWEEP_FILE_H_
#define HONE_TUNER_SWEEP_SWEEP_FILE_H_

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "kernels/core/problem.h"

namespace hone {

inline constexpr int64_t kMaxSweepBytes = 3 << 20;

struct SweepRow {
  Problem problem;
  std::string name;    // a free label; like all of the row, valid UTF-8
  std::string device;  // empty unless the row names one
  int64_t line = 0;    // where the row starts, from 1
};

// Checks the whole file. INVALID_ARGUMENT lists its first faults by `file_name`, line and column.
// `sent` gives the id of each T1 file that the caller has sent, by its name in a cell.
using SentKernels = std::map<std::string, std::string>;
absl::StatusOr<std::vector<SweepRow>> ReadSweep(absl::string_view text, absl::string_view file_name,
                                                const SentKernels& sent = {});

// With only the columns that the rows need.
std::string WriteSweep(absl::Span<const SweepRow> rows);

}  // namespace hone

#endif  // HONE_TUNER_SWEEP_SWEEP_FILE_H_
