// Summaries of timings that a few wild ones cannot move.

#ifndef HONE_TUNER_STATISTICS_H_
#define HONE_TUNER_STATISTICS_H_

#include <vector>

namespace hone {

// `values` is not empty.
double Median(std::vector<double> values);

// Whether `times` are below `others` by more than their noise, and by at least 1%. Equal positions
// were timed side by side; what has no partner is ignored.
bool ClearlyFaster(const std::vector<double>& times, const std::vector<double>& others);

}  // namespace hone

#endif  // HONE_TUNER_STATISTICS_H_
