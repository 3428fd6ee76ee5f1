#include "tuner/statistics.h"

#include <algorithm>
#include <cmath>

namespace hone {

double Quantile(std::vector<double> values, double share) {
  std::ranges::sort(values);
  const double at = share * (values.size() - 1);
  return std::lerp(values[std::floor(at)], values[std::ceil(at)], at - std::floor(at));
}

double Spread(const std::vector<double>& values) {
  return (Quantile(values, 0.75) - Quantile(values, 0.25)) / Median(values);
}

bool ClearlyFaster(const std::vector<double>& times, const std::vector<double>& others) {
  constexpr double kLeastGain = 0.01;
  constexpr double kStandardErrors = 2;
  // From the median absolute deviation of normal noise to the standard error of its median.
  constexpr double kErrorPerDeviation = 1.4826 * 1.2533;

  // Ratios within a pair cancel any drift in the machine's speed.
  std::vector<double> gains(std::min(times.size(), others.size()));
  for (size_t i = 0; i < gains.size(); ++i) gains[i] = std::log(others[i] / times[i]);
  const double gain = Median(gains);
  for (double& each : gains) each = std::abs(each - gain);
  const double error = kErrorPerDeviation * Median(gains) / std::sqrt(gains.size());
  return gain > std::max(kLeastGain, kStandardErrors * error);
}

}  // namespace hone
