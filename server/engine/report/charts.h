// The charts of one problem's search, as inline SVG that the page's style sheet colours.

#ifndef HONE_SERVER_ENGINE_REPORT_CHARTS_H_
#define HONE_SERVER_ENGINE_REPORT_CHARTS_H_

#include <string>

#include "server/engine/report/report.h"

namespace hone::report {

// Each trial's time in order, and the best so far. Empty if no trial passed.
std::string ProgressChart(const ProblemReport& problem);

// A small chart for each parameter that the search varied in the serving family, and one that
// compares the families. The parameters that matter most come first.
std::string EffectCharts(const ProblemReport& problem);

}  // namespace hone::report

#endif  // HONE_SERVER_ENGINE_REPORT_CHARTS_H_
