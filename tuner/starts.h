// Configs worth trying before any search.

#ifndef HONE_TUNER_STARTS_H_
#define HONE_TUNER_STARTS_H_

#include <vector>

#include "absl/status/statusor.h"
#include "db/store.h"
#include "kernels/core/family.h"

namespace hone {

// Valid configs of `families`, the most promising first, perhaps with repeats: what won here under
// an older stamp, on nearby shapes and on similar devices, between the families' own guesses.
absl::StatusOr<std::vector<Config>> StartingConfigs(const Problem& problem,
                                                    const DeviceInfo& device,
                                                    const std::vector<const Family*>& families,
                                                    const db::Store& store);

}  // namespace hone

#endif  // HONE_TUNER_STARTS_H_
