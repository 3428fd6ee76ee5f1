// A budget in numbers.

#ifndef HONE_TUNER_TRIAL_QUOTA_H_
#define HONE_TUNER_TRIAL_QUOTA_H_

#include <cstddef>
#include <cstdint>
#include <vector>

#include "kernels/core/device.h"
#include "tuner/budget.h"
#include "tuner/search/search.h"

namespace hone {

struct TrialQuota {
  static TrialQuota For(const Budget& budget, const DeviceInfo& device,
                        const std::vector<Area>& areas);

  // The search ends at whichever comes first. `trials` is an estimate if the budget has no limit.
  int64_t trials = 0;
  bool trials_bind = true;
  double search_seconds = 0;
  int64_t least_trials = 0;  // which run even when the time is up

  size_t samples = 0;      // timings of a promising candidate
  size_t challengers = 0;  // in the final round
  size_t rounds = 0;
  double final_seconds = 0;
};

}  // namespace hone

#endif  // HONE_TUNER_TRIAL_QUOTA_H_
