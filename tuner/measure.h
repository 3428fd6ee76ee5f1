// How much timing a candidate gets, in its trial and in the final round.

#ifndef HONE_TUNER_MEASURE_H_
#define HONE_TUNER_MEASURE_H_

#include <cstddef>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/core/config.h"
#include "tuner/trial_runner.h"

namespace hone {

// Verifies the config and gives the median of up to `samples` timings, in microseconds. A clear
// loser against `best_us` (0 if there is none yet) gets just one.
absl::StatusOr<double> Measure(TrialRunner& trial_runner, const Config& config, double best_us,
                               size_t samples);

struct Finalist {
  Config config;
  std::vector<double> times;  // one for each round that it stayed in
  absl::Status failure;
};

// Verifies the finalists again, then times them in turn, round after round, until one is clearly
// the fastest, or `rounds` or `seconds` are spent. There are at least three rounds. If they are
// noisy, it starts again, twice at most. Returns the noise (noise.h) of the rounds that stand.
absl::StatusOr<double> Retime(TrialRunner& trial_runner, std::vector<Finalist>& finalists,
                              size_t rounds, double seconds);

// The median time above which finalists leave the rounds. One that is too noisy to be clearly
// beaten keeps every faster one in, so that nobody wins by outlasting a config that it never beat.
double SlowestToStay(const std::vector<const Finalist*>& field);

// The finalist to serve from now on; null if all failed. The first `holders` finalists are the
// default and then the incumbent. The faster of those stays unless another is clearly faster. On a
// noisy machine the last of them stays, unless another gains more than the noise could explain.
const Finalist* Judge(const std::vector<Finalist>& finalists, size_t holders, double noise = 0);

// The time of `other` on the winner's scale. If it dropped out early, the machine's speed may have
// changed since, so only the rounds that both ran are compared.
double TimeBeside(const Finalist& other, const Finalist& winner);

}  // namespace hone

#endif  // HONE_TUNER_MEASURE_H_
