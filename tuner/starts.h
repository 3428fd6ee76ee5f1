// What a search may know before its first trial.

#ifndef HONE_TUNER_STARTS_H_
#define HONE_TUNER_STARTS_H_

#include <vector>

#include "absl/status/statusor.h"
#include "db/store.h"
#include "kernels/core/family.h"
#include "tuner/search/search.h"

namespace hone {

// Drawn from this problem's tunings under older stamps, from nearby shapes and from similar
// devices.
struct HeadStart {
  // Valid configs, the most promising first, perhaps with repeats: the winners of those tunings,
  // between the families' own guesses.
  std::vector<Config> configs;

  // The trials of each of those tunings.
  std::vector<std::vector<Search::Timing>> sources;
};

absl::StatusOr<HeadStart> FindHeadStart(const Problem& problem, const DeviceInfo& device,
                                        const std::vector<const Family*>& families,
                                        const db::Store& store);

}  // namespace hone

#endif  // HONE_TUNER_STARTS_H_
