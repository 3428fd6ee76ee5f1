#include "server/engine/serving/config_checker.h"

#include "base/status.h"
#include "tuner/cache_keys.h"
#include "tuner/trial_runner.h"

namespace hone {
namespace {

std::string CheckName(const db::Key& key, const Config& config) {
  return absl::StrCat(key.Id(), config.ToString());
}

absl::Status StatusOf(const db::Trial& trial, const db::Key& key) {
  if (trial.outcome == db::Outcome::kOk) return absl::OkStatus();
  return FailedPrecondition("the config ", trial.config, " failed on this problem: ", trial.reason,
                            ". To try it again, delete the cache entry ", key.Id());
}

}  // namespace

std::optional<absl::Status> ConfigChecker::Standing(const Problem& problem,
                                                    const ManagedDevice& managed,
                                                    const Config& config) {
  if (problem.empty()) return absl::OkStatus();
  const db::Key key = managed.KeyOf(problem);
  if (const auto kept = unsaved_.Find(CheckName(key, config))) return StatusOf(*kept, key);
  const auto trial =
      context_.store->LocalTrial(key, config.ToString(), StampOf(problem, config, managed.info()));
  if (trial.ok() && *trial) return StatusOf(**trial, key);
  return std::nullopt;
}

bool ConfigChecker::HasPassed(const Problem& problem, const ManagedDevice& managed,
                              const Config& config) {
  return passed_.Find(CheckName({managed.model, problem.key().kind}, config)) != nullptr;
}

absl::Status ConfigChecker::Check(const Problem& problem, ManagedDevice& managed,
                                  const Config& config, const Cancelled& cancelled) {
  if (auto known = Standing(problem, managed, config)) return *known;
  HONE_RETURN_IF_ERROR(context_.CheckSize(problem, managed, EngineContext::Use::kMeasure));
  const std::string task = CheckName(managed.KeyOf(problem), config);
  return workers_.InTurn(managed, problem, task, cancelled, [&] {
    if (auto known = Standing(problem, managed, config)) return *known;
    const auto verify = [&](Tuner& tuner) { return tuner.Verify(problem, config, cancelled); };
    const absl::Status passed = workers_.Run(managed, problem, verify);
    if (!passed.ok() && !absl::IsFailedPrecondition(passed)) return passed;
    return Remember(problem, managed, config, passed);
  });
}

absl::Status ConfigChecker::Remember(const Problem& problem, const ManagedDevice& managed,
                                     const Config& config, const absl::Status& passed) {
  const db::Trial trial = {
      .config = config.ToString(),
      .stamp = StampOf(problem, config, managed.info()),
      .purpose = db::Purpose::kCheck,
      .outcome = passed.ok() ? db::Outcome::kOk : FaultOf(passed).value_or(db::Outcome::kWrong),
      .reason = std::string(passed.message())};
  const db::Subject subject = SubjectOf(problem, managed.info());
  if (!context_.store->Record(subject, trial).ok() || !Standing(problem, managed, config)) {
    unsaved_.Put(CheckName(subject.key, config), trial);
  }
  if (!passed.ok()) ++failures_;
  if (passed.ok()) passed_.Put(CheckName({managed.model, problem.key().kind}, config), trial);
  return StatusOf(trial, subject.key);
}

absl::StatusOr<double> ConfigChecker::Time(const Problem& problem, ManagedDevice& managed,
                                           const Config& config, const Cancelled& cancelled) {
  if (problem.empty()) return 0.0;
  absl::StatusOr<double> time;
  // Two timings at once would spoil each other.
  HONE_RETURN_IF_ERROR(workers_.InTurn(managed, problem, "timing", cancelled, [&] {
    const absl::Status timed = workers_.Run(managed, problem, [&](Tuner& tuner) {
      time = tuner.Time(problem, config, cancelled);
      return time.status();
    });
    // A crash or a hang may be the machine's doing, and must not unseat a config that has passed.
    return FaultOf(timed) == db::Outcome::kWrong ? Remember(problem, managed, config, timed)
                                                 : timed;
  }));
  return time;
}

}  // namespace hone
