// Splits a sweep among machines that do not talk to each other.

#ifndef HONE_TUNER_SWEEP_SHARD_H_
#define HONE_TUNER_SWEEP_SHARD_H_

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/core/problem.h"
#include "tuner/sweep/sweep_file.h"

namespace hone {

// The time that tuning takes, in units of the time for a tiny problem. It depends on no device.
double TuningCost(const Problem& problem);

// Part `index` of `count` parts of about equal cost, in the file's order. Each row is in exactly
// one part, with every row that shares its cache entry, whatever the order of the file.
absl::StatusOr<std::vector<SweepRow>> Shard(std::vector<SweepRow> rows, int64_t index,
                                            int64_t count);

}  // namespace hone

#endif  // HONE_TUNER_SWEEP_SHARD_H_
