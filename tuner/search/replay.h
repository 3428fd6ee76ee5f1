// Judges a search on timings that were recorded for every config of a space.

#ifndef HONE_TUNER_SEARCH_REPLAY_H_
#define HONE_TUNER_SEARCH_REPLAY_H_

#include <cmath>
#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "tuner/search/search.h"

namespace hone {

class RecordedSpace {
 public:
  using Cell = std::variant<std::string, double>;  // a parameter's value in a file

  struct Run {
    std::vector<int64_t> visited;  // rows in the order tried, from 0
    double fraction_of_best = 0;   // of the speed
    double slowest_choice_seconds = 0;
    double choosing_seconds = 0;
  };

  // CSV with a header: parameters, then the mean time and its deviation. The search sees the
  // parameters' values but not their names. A config whose time is not a positive number failed.
  static absl::StatusOr<RecordedSpace> Parse(absl::string_view text);

  // Gives every later replay a source: the same space as recorded elsewhere, whole or in part.
  // Its parameters must have the same names, in any order. Rows that this space lacks are ignored.
  absl::Status AddSource(absl::string_view text);

  // The search learns which configs exist, and a time only when it tries that config.
  absl::StatusOr<Run> Replay(absl::string_view search, int64_t trials, uint64_t seed) const;

 private:
  RecordedSpace() = default;

  std::vector<std::string> names_;  // of the parameters
  Area area_{Space("recorded")};
  std::vector<Search::Timing> timings_;                       // one for each row
  absl::flat_hash_map<std::string, int64_t> rows_by_config_;  // by Config::ToString
  absl::flat_hash_map<std::vector<Cell>, int64_t> rows_by_cells_;
  std::vector<std::vector<Search::Timing>> sources_;
  double best_time_ = INFINITY;
};

}  // namespace hone

#endif  // HONE_TUNER_SEARCH_REPLAY_H_
