// The pieces of the report's page: text, figures, and charts as inline SVG that its style sheet
// colours.

#ifndef HONE_SERVER_ENGINE_REPORT_MARKUP_H_
#define HONE_SERVER_ENGINE_REPORT_MARKUP_H_

#include <string>

#include "absl/strings/string_view.h"
#include "server/engine/report/report.h"

namespace hone::report {

// Safe as the content of an element or of a quoted attribute.
std::string Escape(absl::string_view text);

// "12.3 µs", "1.50 ms"; a dash for 0.
std::string Time(double microseconds);

// "41.2 GB/s" for the unit "B/s".
std::string Rate(double per_second, absl::string_view unit);

// A large number with a caption.
std::string Figure(absl::string_view value, absl::string_view meaning);

// For each model and size, its times and a row for each of its problems. The pieces are latest
// first.
std::string ModelTables(const std::vector<TimedPiece>& pieces);

// Each trial's time in order, and the best so far. Empty if no trial passed.
std::string ProgressChart(const ProblemReport& problem);

// A small chart for each parameter that the search varied in the serving family, and one that
// compares the families. The parameters that matter most come first.
std::string EffectCharts(const ProblemReport& problem);

}  // namespace hone::report

#endif  // HONE_SERVER_ENGINE_REPORT_MARKUP_H_
