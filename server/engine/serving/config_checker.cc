#include "server/engine/serving/config_checker.h"

#include "absl/time/clock.h"
#include "base/status.h"
#include "kernels/core/catalog.h"
#include "tuner/cache_keys.h"
#include "tuner/trial_runner.h"

namespace hone {
namespace {

std::string CheckName(const Problem& problem, const ManagedDevice& managed, const Config& config) {
  return absl::StrCat(managed.KeyOf(problem).Id(), config.ToString(),
                      problem.user() ? problem.identity() : "");
}

// Empty if no driver compiles the config.
std::string ProgramName(const Problem& problem, const ManagedDevice& managed,
                        const Config& config) {
  const std::string program =
      FindFamily(problem, config.family())->Program(problem, config, managed.info());
  return program.empty() ? "" : db::Key{managed.model, program}.Id() + config.ToString();
}

absl::Status StatusOf(const db::Trial& trial, bool is_stored) {
  if (trial.outcome == db::Outcome::kOk) return absl::OkStatus();
  return FailedPrecondition("the config ", trial.config,
                            " failed on this problem: ", FirstError(trial.reason),
                            is_stored ? ". To try it again, tune the problem with --force" : "");
}

}  // namespace

std::optional<db::Trial> ConfigChecker::StoredTrial(const Problem& problem,
                                                    const ManagedDevice& managed,
                                                    const Config& config) {
  return context_.store
      ->LocalTrial(managed.KeyOf(problem), config.ToString(),
                   StampOf(problem, config, managed.info()))
      .value_or(std::nullopt);
}

std::optional<db::Trial> ConfigChecker::LastTrial(const Problem& problem,
                                                  const ManagedDevice& managed,
                                                  const Config& config) {
  std::optional<db::Trial> trial = StoredTrial(problem, managed, config);
  const auto kept = unsaved_.Find(CheckName(problem, managed, config));
  if (kept && (!trial || trial->at < kept->at)) trial = *kept;
  return trial && !trial->Lapsed() ? trial : std::nullopt;
}

std::optional<absl::Status> ConfigChecker::Standing(const Problem& problem,
                                                    const ManagedDevice& managed,
                                                    const Config& config) {
  if (problem.empty()) return absl::OkStatus();
  const std::optional<db::Trial> trial = LastTrial(problem, managed, config);
  if (!trial) return std::nullopt;
  const bool is_stored = !problem.user() || !trial->id.empty();
  if (problem.user() && is_stored && trial->outcome == db::Outcome::kOk) return std::nullopt;
  return StatusOf(*trial, is_stored);
}

std::optional<double> ConfigChecker::Speedup(const Problem& problem, const ManagedDevice& managed,
                                             const Config& config) {
  std::optional<db::Trial> trial = LastTrial(problem, managed, config);
  // The check that each process makes of a user's kernel does not undo its race.
  if (problem.user() && trial && trial->speedup == 0) trial = StoredTrial(problem, managed, config);
  return trial && trial->speedup > 0 ? std::optional(trial->speedup) : std::nullopt;
}

bool ConfigChecker::IsCleared(const Problem& problem, const ManagedDevice& managed,
                              const Config& config, bool is_default) {
  if (problem.empty()) return true;
  if (doubted_.Find(CheckName(problem, managed, config))) return false;
  const auto has_standing = [&] { return Standing(problem, managed, config).has_value(); };
  if (problem.user()) return has_standing();
  const std::string program = ProgramName(problem, managed, config);
  if (program.empty() || rehearsed_.Find(program)) return is_default || has_standing();
  // A GPU's programs are kept by hone, with a checksum. A CPU driver's cache may have been damaged.
  return managed.info().is_gpu && has_standing();
}

void ConfigChecker::Doubt(const Problem& problem, const ManagedDevice& managed,
                          const Config& config) {
  doubted_.Put(CheckName(problem, managed, config), true);
  ++news_;
}

absl::Status ConfigChecker::Check(const Problem& problem, ManagedDevice& managed,
                                  const Config& config, const Cancelled& cancelled,
                                  bool is_default) {
  const std::string task = CheckName(problem, managed, config);
  const auto run = [&] {
    const std::optional<absl::Status> standing = Standing(problem, managed, config);
    if (standing && !standing->ok()) return *standing;
    if (IsCleared(problem, managed, config, is_default)) return absl::OkStatus();

    absl::Status passed = context_.CheckSize(problem, managed, EngineContext::Use::kMeasure);
    const auto verify = [&](Tuner& tuner) { return tuner.Verify(problem, config, cancelled); };
    if (passed.ok()) passed = workers_.Run(managed, problem, verify);
    if (FaultOf(passed)) return Remember(problem, managed, config, passed);
    const bool is_waived = (is_default || standing) && !IsDriverFault(passed) &&
                           !WasKilled(passed) && !absl::IsCancelled(passed);
    if (!passed.ok() && !is_waived) return passed;

    doubted_.Forget(task);
    rehearsed_.Put(ProgramName(problem, managed, config), true);
    const bool is_news =
        passed.ok() && !standing && (!is_default || managed.info().is_gpu || problem.user());
    return is_news ? Remember(problem, managed, config, passed) : absl::OkStatus();
  };
  return workers_.InTurn(managed, problem, task, cancelled, run);
}

absl::Status ConfigChecker::Race(const Problem& problem, ManagedDevice& managed,
                                 const Config& config, const Cancelled& cancelled, Tuner* tuner) {
  HONE_RETURN_IF_ERROR(context_.CheckSize(problem, managed, EngineContext::Use::kMeasure));
  absl::StatusOr<double> speedup;
  const auto race = [&](Tuner& t) {
    return (speedup = t.Race(problem, config, cancelled)).status();
  };
  const auto race_in_pool = [&] { return workers_.Run(managed, problem, race); };
  const absl::Status raced =
      tuner ? race(*tuner) : workers_.InTurn(managed, problem, "timing", cancelled, race_in_pool);
  if (!raced.ok() && !FaultOf(raced)) return raced;
  if (raced.ok()) rehearsed_.Put(ProgramName(problem, managed, config), true);
  return Remember(problem, managed, config, raced, speedup.value_or(0));
}

absl::Status ConfigChecker::Remember(const Problem& problem, const ManagedDevice& managed,
                                     const Config& config, const absl::Status& passed,
                                     double speedup) {
  db::Trial trial = {.at = absl::Now(),
                     .config = config.ToString(),
                     .stamp = StampOf(problem, config, managed.info()),
                     .purpose = db::Purpose::kCheck,
                     .outcome = FaultOf(passed).value_or(db::Outcome::kOk),
                     .reason = std::string(passed.message()),
                     .speedup = speedup};
  const db::Subject subject = SubjectOf(problem, managed.info());
  const bool is_stored = !problem.user() || speedup > 0;
  // A request does not wait for the end of an import.
  if (!is_stored || !context_.store->Record(subject, trial, absl::Seconds(1)).ok() ||
      !Standing(problem, managed, config)) {
    if (problem.user()) trial.at = absl::Now();
    unsaved_.Put(CheckName(problem, managed, config), trial);
  }
  news_ += !passed.ok() || speedup > 0;
  return StatusOf(trial, is_stored);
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
