// Turns timings into the values that the search's models are fitted to.

#ifndef HONE_TUNER_SEARCH_SCORES_H_
#define HONE_TUNER_SEARCH_SCORES_H_

#include <optional>
#include <vector>

#include "tuner/search/search.h"

namespace hone {

// A score is speed as a share of the best, raised to a power that gives the median a fixed score.
// Where most configs are nearly as fast as the best, that spends a model's detail on the fastest.
// Where most are many times slower, it keeps them from all looking like zero.
class ScoreScale {
 public:
  ScoreScale() = default;
  // From the results of one device, area by area.
  explicit ScoreScale(const ResultsByArea& results);

  // Whether no result has a time.
  bool empty() const { return best_time_ == 0; }

  // 1 for the best time, and 0 for a failure.
  float Score(std::optional<double> time) const;

  bool operator==(const ScoreScale&) const = default;

 private:
  double best_time_ = 0;
  double power_ = 1;
};

// Fastest first and failures last. Since a fit has cubic cost, a long list is cut to the fastest
// and an even spread of the rest, so that poor regions stay known.
std::vector<TimedPoint> ResultsToFit(std::vector<TimedPoint> results);

}  // namespace hone

#endif  // HONE_TUNER_SEARCH_SCORES_H_
