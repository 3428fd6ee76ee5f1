#include "tuner/trial_quota.h"

#include <algorithm>
#include <limits>
#include <random>

namespace hone {
namespace {

constexpr double kFinalShare = 0.15;
constexpr int kRapidDivisor = 8;
constexpr int kLeastTrials = 6;

// The number of valid configs: exact if that is quick to count, and else estimated.
double SizeOf(const Space& space) {
  constexpr int kDraws = 4096;
  if (space.Combinations() <= kDraws) return space.Count();
  std::mt19937_64 random(1);
  Point point(space.axes().size());
  double valid = 0;
  for (int draw = 0; draw < kDraws; ++draw) {
    for (size_t i = 0; i < point.size(); ++i) point[i] = random() % space.axes()[i].values.size();
    valid += space.Allows(space.At(point));
  }
  return std::max(valid, 1.0) / kDraws * space.Combinations();
}

}  // namespace

TrialQuota TrialQuota::For(const Budget& budget, const DeviceInfo& device,
                           const std::vector<Area>& areas) {
  double size = 0;
  for (const Area& area : areas) size += SizeOf(area.space);
  const auto configs = static_cast<int64_t>(std::min(size, 1e15));

  // A GPU's trials are mostly builds, which overlap, so they take less time.
  int64_t trials = 400;
  double seconds = device.is_gpu ? 11 : 20;
  TrialQuota quota{.samples = 5, .challengers = 10, .rounds = 25};
  if (budget.effort == Effort::kRapid) {
    trials = std::max<int64_t>(std::min(trials, configs) / kRapidDivisor, kLeastTrials);
    seconds /= kRapidDivisor;
    quota = {.samples = 3, .challengers = 4, .rounds = 7};
  }

  constexpr double kForever = std::numeric_limits<double>::infinity();
  if (budget.trials || budget.seconds || budget.effort == Effort::kExhaustive) {
    quota.trials = budget.trials.value_or(configs);
    quota.trials_bind = budget.trials.has_value();
    quota.final_seconds = kFinalShare * budget.seconds.value_or(seconds);
    quota.search_seconds = (1 - kFinalShare) * budget.seconds.value_or(kForever);
  } else {
    quota.trials = trials;
    // Opening a GPU and loading a large problem can take all of a rapid tuning's time.
    quota.least_trials = device.is_gpu ? kLeastTrials : 0;
    quota.final_seconds = kFinalShare * seconds;
    quota.search_seconds = (1 - kFinalShare) * seconds;
  }
  return quota;
}

}  // namespace hone
