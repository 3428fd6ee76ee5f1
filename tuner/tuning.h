// One problem's tuning from start to verdict.

#ifndef HONE_TUNER_TUNING_H_
#define HONE_TUNER_TUNING_H_

#include "absl/status/statusor.h"
#include "db/store.h"
#include "tuner/trial_runner.h"
#include "tuner/tuner.h"

namespace hone {

// As Tuner::Tune.
absl::StatusOr<TuneResult> RunTuning(const Problem& problem, const TuneOptions& options,
                                     db::Store& store, TrialRunner& trial_runner);

}  // namespace hone

#endif  // HONE_TUNER_TUNING_H_
