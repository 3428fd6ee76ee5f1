// Finds, checks and times configs in worker processes, so that no kernel can harm the caller.

#ifndef HONE_TUNER_TUNER_H_
#define HONE_TUNER_TUNER_H_

#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <functional>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "kernels/core/config.h"
#include "kernels/core/device.h"
#include "kernels/core/plan.h"
#include "kernels/core/problem.h"
#include "kernels/discovery.h"
#include "tuner/budget.h"
#include "tuner/failures.h"
#include "tuner/lease.h"

namespace hone {

namespace db {
class Store;
}
class TrialRunner;

// hone-worker, in the folder of the running program.
std::filesystem::path DefaultWorkerProgram();

struct TunerOptions {
  std::filesystem::path worker_program = DefaultWorkerProgram();
  std::filesystem::path lease_directory = Lease::DefaultDirectory();
  DeviceOptions device;  // without a program cache, nothing is built ahead

  // Workers get only the processor time that nothing else wants.
  bool background = false;

  // Trusts every timing, however busy the machine is.
  bool ignore_noise = absl::NullSafeStringView(std::getenv("HONE_IGNORE_NOISE")) == "1";

  // Asks this process to close a device that only one can open. May be empty.
  std::function<void()> vacate;

  // The config that a user's kernel is checked against, if a tuning has settled that: its default
  // may have been found wrong. May be empty.
  std::function<std::optional<Config>(const Problem&)> baseline_of;

  // A build, or a run of any length, may always take this long before it counts as hung.
  double build_timeout_seconds = 60;
  double run_timeout_seconds = 3;

  // Told the device's id and the outcome's name after each trial of a search. May be empty.
  std::function<void(absl::string_view device, absl::string_view outcome)> on_trial;
};

struct TuneProgress {
  double fraction = 0;  // of the budget, from 0 to 1
  int64_t trials = 0;   // run by this call so far

  // The trial that just ended, which is already in the store.
  Config config;
  double kernel_us = 0;
  std::string failure;  // empty if it passed

  Config best;
  double best_us = 0;  // 0 until a trial passes
};

struct TuneOptions {
  Budget budget;

  // Earlier trials count against the budget, and a problem that was finished under a budget that
  // covers this one is left alone, unless it is noisy. Otherwise the whole budget goes to configs
  // not yet tried.
  bool resume = false;

  std::function<void(const TuneProgress&)> progress;  // called on the calling thread
  Cancelled cancelled;
};

struct TuneResult {
  Config config;
  double kernel_us = 0;
  Config default_config;
  double default_us = 0;  // 0 if the default failed

  // The fastest config of the budget's families, even if the winner is from another. Its time is 0
  // if none passed.
  Config best_searched;
  double best_searched_us = 0;

  int64_t trials = 0;  // run by this call, failures included
  int64_t failures = 0;
  Failures causes;
  bool already_done = false;  // by `resume`

  // Other work disturbed the timings. So is the entry, unless it has kept an earlier, quiet
  // verdict.
  bool noisy = false;
};

// For one thread at a time. Workers start when first needed and end with the object, so keep one
// for a run of problems and no longer. Tuners take turns through the lease.
class Tuner {
 public:
  Tuner(DeviceInfo device, TunerOptions options);
  ~Tuner();

  // Each trial is durable before the next starts, so an error or CANCELLED loses none. The winner
  // is never slower than the default; a budget that names families picks among those, the default
  // and the earlier winner. INVALID_ARGUMENT for an empty problem, a bad budget or a family that
  // cannot run the problem.
  absl::StatusOr<TuneResult> Tune(const Problem& problem, db::Store& store,
                                  const TuneOptions& options);

  // The next two are requests: they pre-empt tuning and wait for no turn. `config` must come from
  // ResolveConfig. FAILED_PRECONDITION, and only that, means that the config is at fault: it was
  // wrong, crashed, hung or did not build.
  absl::Status Verify(const Problem& problem, const Config& config,
                      const Cancelled& cancelled = {});

  // Verifies, then gives the median time of one call in microseconds.
  absl::StatusOr<double> Time(const Problem& problem, const Config& config,
                              const Cancelled& cancelled = {});

  // Verifies, then times the config in turn with the default. Gives its speed over the default's,
  // which is above 1 only if the gain is clear. A background tuner's race yields as tuning does.
  absl::StatusOr<double> Race(const Problem& problem, const Config& config,
                              const Cancelled& cancelled = {});

  // Runs a user's kernel on the caller's operands, and gives its microseconds. Its failure is
  // FAILED_PRECONDITION.
  absl::StatusOr<double> Serve(const Problem& problem, const Config& config,
                               const Operands& operands, const Cancelled& cancelled);

  // What Device::info and Device::MeasureLimits give in a worker.
  absl::StatusOr<DeviceInfo> Probe();
  absl::StatusOr<DeviceLimits> MeasureLimits(DType dtype);

 private:
  std::unique_ptr<TrialRunner> trial_runner_;
};

}  // namespace hone

#endif  // HONE_TUNER_TUNER_H_
