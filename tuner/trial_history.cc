#include "tuner/trial_history.h"

#include <algorithm>

#include "base/status.h"
#include "kernels/core/catalog.h"
#include "tuner/cache_keys.h"
#include "tuner/trial_runner.h"

namespace hone {

TrialHistory::TrialHistory(const Problem& problem, const DeviceInfo& device, db::Store& store)
    : problem_(problem), device_(&device), store_(&store), subject_(SubjectOf(problem, device)) {}

absl::StatusOr<TrialHistory> TrialHistory::Read(const Problem& problem, const DeviceInfo& device,
                                                db::Store& store) {
  std::vector<Space> spaces;
  for (const Family* family : FamiliesFor(problem, device)) {
    spaces.push_back(family->SpaceFor(problem, device));
  }
  const db::IsCurrent is_current = CurrentOn(device, problem);
  const auto usable = [&](const std::string& text) -> std::optional<Config> {
    const auto config = Config::Parse(text);
    if (!config.ok()) return std::nullopt;
    const auto space = std::ranges::find(spaces, config->family(), &Space::family);
    if (space == spaces.end() || !space->Check(*config).ok()) return std::nullopt;
    return space->Nearest(*config);  // itself, with its settings in the space's order
  };

  TrialHistory history(problem, device, store);
  HONE_ASSIGN_OR_RETURN(const std::vector<db::Trial> trials, store.Trials(history.subject_.key));
  const bool is_judged_anew = problem.user() && problem.user()->has_expected;
  for (const db::Trial& trial : trials) {
    if (is_judged_anew || trial.Lapsed() || !is_current(trial.config, trial.stamp)) continue;
    const auto config = usable(trial.config);
    // A noisy trial is to be repeated, but it still overturns an earlier failure.
    if (config && (!trial.noisy || history.Failed(*config))) history.Note(*config, trial);
  }
  db::Key key = history.subject_.key;
  HONE_ASSIGN_OR_RETURN(std::optional<db::Entry> entry, store.Find(key));
  const bool is_own = entry && !entry->verdicts.empty();
  if (!is_own) {
    key.model = device.ReleasedModel();
    HONE_ASSIGN_OR_RETURN(entry, store.Find(key));
  }
  const db::Verdict* verdict = entry ? entry->Winner(is_current) : nullptr;
  const auto config = verdict && !verdict->noisy ? usable(verdict->config) : std::nullopt;
  if (config && !history.Failed(*config)) {
    history.incumbent_ = config;
    if (is_own && !is_judged_anew && is_current(verdict->config, verdict->stamp))
      history.verdict_ = *verdict;
  }
  return history;
}

absl::Status TrialHistory::Record(const Config& config, const absl::StatusOr<double>& time,
                                  db::Purpose purpose, double seconds, bool noisy) {
  const db::Trial trial{.config = config.ToString(),
                        .stamp = StampOf(problem_, config, *device_),
                        .purpose = purpose,
                        .outcome = FaultOf(time.status()).value_or(db::Outcome::kOk),
                        .reason = std::string(time.status().message()),
                        .kernel_us = time.value_or(0),
                        .seconds = seconds,
                        .noisy = noisy && time.ok()};
  held_.push_back(trial);
  has_recorded_a_pass_ |= time.ok();
  if (has_recorded_a_pass_ || !problem_.user()) HONE_RETURN_IF_ERROR(StoreHeld());
  Note(config, trial);
  return absl::OkStatus();
}

absl::Status TrialHistory::StoreHeld() {
  for (const db::Trial& trial : std::exchange(held_, {}))
    HONE_RETURN_IF_ERROR(store_->Record(subject_, trial));
  return absl::OkStatus();
}

absl::Status TrialHistory::Conclude(const Config& winner, db::Verdict verdict) {
  verdict.config = winner.ToString();
  verdict.stamp = StampOf(problem_, winner, *device_);
  HONE_RETURN_IF_ERROR(StoreHeld());
  return store_->Conclude(subject_, verdict, CurrentOn(*device_, problem_));
}

const TrialHistory::Result* TrialHistory::Find(const Config& config) const {
  const auto found = positions_.find(config.ToString());
  return found == positions_.end() ? nullptr : &results_[found->second];
}

bool TrialHistory::Failed(const Config& config) const {
  const Result* result = Find(config);
  return result && !result->kernel_us;
}

std::vector<const TrialHistory::Result*> TrialHistory::Ranking() const {
  std::vector<const Result*> ranking;
  for (const Result& result : results_) {
    if (result.kernel_us) ranking.push_back(&result);
  }
  std::ranges::stable_sort(ranking, {}, &Result::kernel_us);
  return ranking;
}

void TrialHistory::Note(const Config& config, const db::Trial& trial) {
  const bool passed = trial.outcome == db::Outcome::kOk;
  if (passed && (trial.purpose != db::Purpose::kSearch || trial.kernel_us <= 0)) return;
  seconds_ += trial.seconds;
  const auto [position, is_new] = positions_.emplace(config.ToString(), results_.size());
  if (is_new) results_.push_back({config, trial.kernel_us});
  std::optional<double>& kernel_us = results_[position->second].kernel_us;
  if (!passed) kernel_us.reset();
  // It has been judged again, by a better reference.
  if (passed && !kernel_us && problem_.user()) kernel_us = trial.kernel_us;
}

}  // namespace hone
