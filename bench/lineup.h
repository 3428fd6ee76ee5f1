// Chooses the configs of hone that a problem is timed with, tuning as needed.

#ifndef HONE_BENCH_LINEUP_H_
#define HONE_BENCH_LINEUP_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "bench/race.h"
#include "db/store.h"
#include "tuner/tuner.h"

namespace hone::bench {

struct LineupOptions {
  bool tune = true;
  Budget budget;  // the tuned config is of one of its families, if any of them can run the problem
  bool each_family = false;
  std::vector<std::string> configs;  // each is used for the problems that its family can run
};

// The tuned config, the untuned one, each family's best and the named ones, in that order.
absl::StatusOr<std::vector<Entrant>> Lineup(const Problem& problem, const DeviceInfo& device,
                                            Tuner& tuner, db::Store& store,
                                            const LineupOptions& options);

}  // namespace hone::bench

#endif  // HONE_BENCH_LINEUP_H_
