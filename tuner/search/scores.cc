#include "tuner/search/scores.h"

#include <algorithm>
#include <cmath>

namespace hone {

ScoreScale::ScoreScale(const ResultsByArea& results) {
  constexpr double kMedianScore = 0.3;
  constexpr double kLeastPower = 0.5;
  constexpr double kGreatestPower = 3;

  std::vector<double> times;
  for (const std::vector<TimedPoint>& area : results) {
    for (const TimedPoint& result : area) {
      if (result.time) times.push_back(*result.time);
    }
  }
  if (times.empty()) return;
  std::ranges::sort(times);
  best_time_ = times.front();
  const double spread = std::max(std::log(times[times.size() / 2] / best_time_), 1e-9);
  power_ = std::clamp(-std::log(kMedianScore) / spread, kLeastPower, kGreatestPower);
}

float ScoreScale::Score(std::optional<double> time) const {
  return time ? static_cast<float>(std::pow(best_time_ / *time, power_)) : 0;
}

std::vector<TimedPoint> ResultsToFit(std::vector<TimedPoint> results) {
  constexpr size_t kHalf = 80;
  std::ranges::stable_sort(results, {},
                           [](const TimedPoint& r) { return r.time.value_or(INFINITY); });
  if (results.size() <= 2 * kHalf) return results;
  const size_t rest = results.size() - kHalf;
  for (size_t i = 0; i < kHalf; ++i) results[kHalf + i] = results[kHalf + i * rest / kHalf];
  results.resize(2 * kHalf);
  return results;
}

}  // namespace hone
