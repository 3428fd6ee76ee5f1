// CSV text as records that know their line.

#ifndef HONE_TUNER_SWEEP_CSV_H_
#define HONE_TUNER_SWEEP_CSV_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"

namespace hone {

struct CsvRecord {
  int64_t line = 0;  // where it starts
  std::vector<std::string> cells;
};

// Visits each record that is not a blank line. `lines` have no line ends, and the first is line
// `first_line` of its file. INVALID_ARGUMENT gives the line and column of a misplaced quote.
absl::Status ReadCsv(absl::Span<const absl::string_view> lines, int64_t first_line, char delimiter,
                     absl::FunctionRef<void(CsvRecord&)> visit);

// With commas between the cells, quotes where they are needed, and a line end.
std::string CsvLine(absl::Span<const std::string> cells);

}  // namespace hone

#endif  // HONE_TUNER_SWEEP_CSV_H_
