// Judges a search on timings that were recorded for every config of a space.

#ifndef HONE_TUNER_SEARCH_REPLAY_H_
#define HONE_TUNER_SEARCH_REPLAY_H_

#include <cstdint>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "tuner/search/search.h"

namespace hone {

class RecordedSpace {
 public:
  struct Run {
    std::vector<int64_t> visited;  // rows in the order tried, from 0
    double fraction_of_best = 0;   // of the speed
    double slowest_choice_seconds = 0;
    double choosing_seconds = 0;
  };

  // CSV with a header: parameters, then the mean time and its deviation. Names mean nothing. A
  // config whose time is not a positive number failed.
  static absl::StatusOr<RecordedSpace> Parse(absl::string_view text);

  // The search learns which configs exist, and a time only when it tries that config.
  absl::StatusOr<Run> Replay(absl::string_view search, int64_t trials, uint64_t seed) const;

 private:
  RecordedSpace() = default;

  Area area_{Space("recorded")};
  std::unordered_map<std::string, int64_t> rows_;  // by config
  std::vector<std::optional<double>> times_;
  double best_time_ = 0;
};

}  // namespace hone

#endif  // HONE_TUNER_SEARCH_REPLAY_H_
