// What the cache knows of one problem on one device under today's stamps, kept up to date.

#ifndef HONE_TUNER_TRIAL_HISTORY_H_
#define HONE_TUNER_TRIAL_HISTORY_H_

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "db/store.h"
#include "kernels/core/config.h"
#include "kernels/core/device.h"
#include "kernels/core/problem.h"

namespace hone {

class TrialHistory {
 public:
  struct Result {
    Config config;
    std::optional<double> kernel_us;  // nothing if it ever failed
  };

  // Leaves out what is worth trying again: noisy timings and lapsed failures. Also configs that are
  // not valid here, which only an import can bring, and every trial if the caller says what a
  // user's kernel must give. The arguments must outlive the history.
  static absl::StatusOr<TrialHistory> Read(const Problem& problem, const DeviceInfo& device,
                                           db::Store& store);

  // `time` is a time, or an error for which FaultOf has an outcome. The failures of a user's kernel
  // are stored only once a config has passed: until then the caller's arguments may be to blame.
  absl::Status Record(const Config& config, const absl::StatusOr<double>& time, db::Purpose purpose,
                      double seconds, bool noisy = false);

  // Fills in the verdict's config and stamp.
  absl::Status Conclude(const Config& winner, db::Verdict verdict);

  // One for each config, in the order of their trials.
  const std::vector<Result>& results() const { return results_; }
  const Result* Find(const Config& config) const;
  bool Failed(const Config& config) const;

  // Those that passed, the fastest first.
  std::vector<const Result*> Ranking() const;

  // The winner that served when the history was read, unless it is noisy or has failed. It has no
  // verdict here if that is stale, or is under the model that an older hone gave this hardware.
  const std::optional<db::Verdict>& verdict() const { return verdict_; }
  const std::optional<Config>& incumbent() const { return incumbent_; }

  void IgnoreVerdict() {
    verdict_.reset();
    incumbent_.reset();
  }

  double seconds() const { return seconds_; }

 private:
  TrialHistory(const Problem& problem, const DeviceInfo& device, db::Store& store);

  void Note(const Config& config, const db::Trial& trial);
  absl::Status StoreHeld();

  Problem problem_;
  const DeviceInfo* device_;
  db::Store* store_;
  db::Subject subject_;
  std::vector<Result> results_;
  std::map<std::string, size_t> positions_;
  std::optional<db::Verdict> verdict_;
  std::optional<Config> incumbent_;
  double seconds_ = 0;
  std::vector<db::Trial> held_;
  bool has_recorded_a_pass_ = false;
};

}  // namespace hone

#endif  // HONE_TUNER_TRIAL_HISTORY_H_
