// Summaries of timings that a few wild ones cannot move.

#ifndef HONE_TUNER_STATISTICS_H_
#define HONE_TUNER_STATISTICS_H_

#include <utility>
#include <vector>

namespace hone {

// `values` is not empty.
double Quantile(std::vector<double> values, double share);
inline double Median(std::vector<double> values) { return Quantile(std::move(values), 0.5); }

// The distance between the quartiles, as a share of the median.
double Spread(const std::vector<double>& values);

// Whether `times` are below `others` by more than their noise, and by at least 1%. Equal positions
// were timed side by side; what has no partner is ignored.
bool ClearlyFaster(const std::vector<double>& times, const std::vector<double>& others);

}  // namespace hone

#endif  // HONE_TUNER_STATISTICS_H_
