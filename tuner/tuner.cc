#include "tuner/tuner.h"

#include <algorithm>
#include <chrono>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_split.h"
#include "base/status.h"
#include "db/prune.h"
#include "kernels/core/catalog.h"
#include "tuner/cache_keys.h"
#include "tuner/measure.h"
#include "tuner/search/search.h"
#include "tuner/starts.h"
#include "tuner/statistics.h"
#include "tuner/trial_history.h"
#include "tuner/trial_quota.h"
#include "tuner/trial_runner.h"

namespace hone {
namespace {

constexpr int kMostKills = 3;
constexpr int kFreeHangs = 3;  // whose time is not taken from the budget

// One problem's tuning, from start to verdict.
class Tuning {
 public:
  Tuning(const Problem& problem, const TuneOptions& options, std::vector<const Family*> families,
         TrialHistory history, TrialRunner& trial_runner)
      : problem_(problem),
        options_(options),
        families_(std::move(families)),
        budget_(options.budget.For(problem, trial_runner.device())),
        history_(std::move(history)),
        trial_runner_(trial_runner),
        result_{.default_config = DefaultConfig(problem, trial_runner.device())} {
    // Spelled out, so that a family which a later version adds leaves the problem unfinished.
    budget_.families.clear();
    budget_.is_stated = false;
    if (std::exchange(budget_.force, false)) history_.IgnoreVerdict();
    for (const Family* family : families_) budget_.families.emplace_back(family->name());
  }

  absl::StatusOr<TuneResult> Run(const db::Store& store) {
    const std::optional<Budget> earlier =
        history_.verdict() ? Budget::Parse(history_.verdict()->budget) : std::nullopt;
    const bool covered = earlier && earlier->Covers(budget_);
    if (covered && options_.resume) {
      result_.already_done = true;
      KeepVerdict();
      return result_;
    }

    HONE_RETURN_IF_ERROR(
        trial_runner_.Begin(problem_, TrialRunner::Purpose::kTuning, options_.cancelled));
    HONE_RETURN_IF_ERROR(SetUpSearch(store));
    HONE_RETURN_IF_ERROR(RunTrials());
    if (exhausted_ && passed_over_ == 0)
      budget_ = {.effort = Effort::kExhaustive, .families = budget_.families};
    HONE_RETURN_IF_ERROR(Conclude(earlier && earlier->Covers(budget_) ? *earlier : budget_));
    return result_;
  }

 private:
  void KeepVerdict() {
    result_.config = *history_.incumbent();
    result_.kernel_us = history_.verdict()->kernel_us;
    result_.default_us = history_.verdict()->default_us;
    FindBestSearched();
  }

  absl::Status SetUpSearch(const db::Store& store) {
    started_ = last_trial_ended_ = trial_runner_.WorkSeconds();
    if (options_.resume) {
      earlier_trials_ =
          std::ranges::count_if(history_.results(), [&](const TrialHistory::Result& result) {
            return Searched(result.config) || result.config == result_.default_config;
          });
      if (earlier_trials_ > 0)
        started_ -= history_.seconds() * earlier_trials_ / history_.results().size();
    }
    const DeviceInfo& device = trial_runner_.device();
    std::vector<Area> areas;
    for (const Family* family : families_) areas.push_back({family->SpaceFor(problem_, device)});
    quota_ = TrialQuota::For(budget_, device, areas);

    const bool everything =
        budget_.effort == Effort::kExhaustive && !budget_.trials && !budget_.seconds;
    const std::string name = !budget_.search.empty() ? budget_.search
                             : everything            ? "exhaustive"
                                                     : "model";
    HONE_ASSIGN_OR_RETURN(search_, MakeSearch(name, std::move(areas), budget_.seed));
    for (const auto& [config, kernel_us] : history_.results()) search_->Observe(config, kernel_us);
    if (const auto ranking = history_.Ranking(); !ranking.empty()) best_ = *ranking.front();

    HONE_ASSIGN_OR_RETURN(HeadStart start, FindHeadStart(problem_, device, families_, store));
    for (const auto& source : start.sources) search_->LearnFrom(source);
    // Guesses may take two thirds of the trials, and the rest are left for learning from them.
    const size_t most = quota_.trials - quota_.trials / 3 + 1;
    start.configs.resize(std::min(start.configs.size(), most));
    search_->StartFrom(std::move(start.configs));
    return absl::OkStatus();
  }

  // The default is the first that runs.
  absl::Status TryDefaults() {
    const std::vector<Config> defaults = Defaults(problem_, trial_runner_.device());
    for (const Config& config : defaults) {
      result_.default_config = config;
      if (!history_.Find(config)) {
        search_->Claim(config);
        ++proposed_;
        // The builders have work while the worker opens the device.
        if (BuildPool* builders = trial_runner_.builders()) Feed(*builders);
        HONE_RETURN_IF_ERROR(RunTrial(config));
      }
      if (!history_.Failed(config)) return absl::OkStatus();
      if (hangs_ > kFreeHangs) break;
    }
    result_.default_config = defaults[0];
    return absl::OkStatus();
  }

  absl::Status RunTrials() {
    BuildPool* const builders = trial_runner_.builders();
    const absl::Cleanup drop_unused = [builders] {
      if (builders) builders->Clear();
    };
    HONE_RETURN_IF_ERROR(TryDefaults());
    // If they all fail alike, the fault is in the source or the arguments.
    if (problem_.user() && !best_.kernel_us && result_.causes.groups().size() == 1)
      return absl::OkStatus();
    while (SecondsShare() < 1 || earlier_trials_ + result_.trials < quota_.least_trials) {
      HONE_RETURN_IF_ERROR(Cancellation(options_.cancelled));
      if (builders) Feed(*builders);
      if (builders && builders->empty()) return absl::OkStatus();
      const auto next = builders ? builders->Take(std::chrono::milliseconds(20)) : Propose();
      if (!next && !builders) return absl::OkStatus();
      if (!next) continue;
      // It may have stood in for the default meanwhile.
      if (history_.Find(*next)) {
        --proposed_;
      } else {
        HONE_RETURN_IF_ERROR(RunTrial(*next));
      }
    }
    exhausted_ = exhausted_ && proposed_ == result_.trials;
    return absl::OkStatus();
  }

  std::optional<Config> Propose() {
    if (exhausted_ || (quota_.trials_bind && earlier_trials_ + proposed_ >= quota_.trials)) {
      return std::nullopt;
    }
    std::optional<Config> config = search_->Propose();
    exhausted_ = !config;
    proposed_ += config.has_value();
    return config;
  }

  void Feed(BuildPool& builders) {
    while (builders.hungry()) {
      const std::optional<Config> config = Propose();
      if (!config) return;
      builders.Submit(problem_, *config);
    }
  }

  absl::StatusOr<double> MeasureInTurn(const Config& config) {
    HONE_ASSIGN_OR_RETURN(const TrialRunner::Turn turn, trial_runner_.TakeTurn());
    const double best_us = best_.kernel_us.value_or(0);
    const uint32_t epoch = trial_runner_.lease().epoch();
    const auto measure = [&] {
      trial_runner_.TakeNoise();
      absl::StatusOr<double> time = Measure(trial_runner_, config, best_us, quota_.samples);
      last_was_noisy_ = time.ok() && trial_runner_.TakeNoise() > kQuietNoise;
      return time;
    };
    const bool was_quiet = !last_was_noisy_;
    const absl::StatusOr<double> time = measure();

    // A request may have taken the time or the memory that the candidate lacked.
    const auto fault = FaultOf(time.status());
    const bool excused = (fault == db::Outcome::kTimedOut || fault == db::Outcome::kLaunchFailed ||
                          absl::IsResourceExhausted(time.status())) &&
                         trial_runner_.lease().epoch() != epoch;
    // Noise that has just begun may soon end.
    return excused || WasKilled(time.status()) || (was_quiet && last_was_noisy_) ? measure() : time;
  }

  absl::Status RunTrial(const Config& config) {
    const absl::StatusOr<double> time = MeasureInTurn(config);
    // The candidate may be what takes the memory, but nothing shows that, so it stays untried.
    const bool lacked_memory =
        absl::IsResourceExhausted(time.status()) && config != result_.default_config;
    if (lacked_memory || (WasKilled(time.status()) && ++kills_ <= kMostKills)) {
      ++passed_over_;
      search_->Observe(config, std::nullopt);
      return absl::OkStatus();
    }
    if (!time.ok() && !FaultOf(time.status())) return time.status();
    const double began = std::exchange(last_trial_ended_, trial_runner_.WorkSeconds());
    const double seconds = std::max(last_trial_ended_ - began, 0.0);
    HONE_RETURN_IF_ERROR(
        history_.Record(config, time, db::Purpose::kSearch, seconds, last_was_noisy_));
    if (FaultOf(time.status()) == db::Outcome::kTimedOut && ++hangs_ <= kFreeHangs)
      started_ += seconds;
    if (!time.ok()) result_.causes.Add(config, time.status());
    noisy_trials_ += last_was_noisy_;
    if (const auto& tell = trial_runner_.options().on_trial) {
      tell(trial_runner_.device().id,
           db::NameOf(FaultOf(time.status()).value_or(db::Outcome::kOk)));
    }

    const TrialHistory::Result& result = *history_.Find(config);
    search_->Observe(config, result.kernel_us);
    ++result_.trials;
    result_.failures += !time.ok();
    if (time.ok() && (!best_.kernel_us || *time < *best_.kernel_us)) best_ = result;
    if (!options_.progress) return absl::OkStatus();

    const double trials_share =
        static_cast<double>(earlier_trials_ + result_.trials) / quota_.trials;
    fraction_ = std::clamp(std::max(trials_share, SecondsShare()), fraction_, 1.0);
    options_.progress({.fraction = fraction_,
                       .trials = result_.trials,
                       .config = config,
                       .kernel_us = time.value_or(0),
                       .failure = std::string(time.status().message()),
                       .best = best_.config,
                       .best_us = best_.kernel_us.value_or(0)});
    return absl::OkStatus();
  }

  // Holders first, as Judge wants them. Returns how many of those there are.
  size_t ChooseFinalists(std::vector<Finalist>& finalists) const {
    const auto enter = [&](const Config& config) {
      if (history_.Failed(config) || std::ranges::count(finalists, config, &Finalist::config))
        return;
      finalists.push_back({config});
    };
    enter(result_.default_config);
    if (history_.incumbent()) enter(*history_.incumbent());
    const size_t holders = finalists.size();

    // As many as there is time to run about ten times, from those that noise could have held back.
    constexpr double kWithinReach = 1.25;
    const auto ranking = history_.Ranking();
    for (size_t i = 0; i < std::min(ranking.size(), quota_.challengers); ++i) {
      const double kernel_us = *ranking[i]->kernel_us;
      if (kernel_us > kWithinReach * *ranking[0]->kernel_us) break;
      if (i >= 2 && (i + 1) * 10 * kernel_us > quota_.final_seconds * 1e6) break;
      enter(ranking[i]->config);
    }
    return holders;
  }

  absl::Status Conclude(const Budget& spent) {
    HONE_ASSIGN_OR_RETURN(const TrialRunner::Turn turn, trial_runner_.TakeTurn());
    std::vector<Finalist> finalists;
    const Finalist* winner = nullptr;
    double noise = 0;
    while (!winner) {
      finalists.clear();
      const size_t holders = ChooseFinalists(finalists);
      if (finalists.empty() && problem_.user()) {
        return FailedPrecondition("no config that was tried on ", trial_runner_.device().id,
                                  " runs and agrees with ", problem_.user()->checked_against, ":",
                                  result_.causes.ToString());
      }
      if (finalists.empty()) {
        return Internal("all ", history_.results().size(), " configs that were tried on ",
                        trial_runner_.device().id, " failed; `hone cache show` gives the reasons");
      }
      HONE_ASSIGN_OR_RETURN(noise,
                            Retime(trial_runner_, finalists, quota_.rounds, quota_.final_seconds));
      winner = Judge(finalists, holders, noise);
      for (const Finalist& finalist : finalists) {
        if (finalist.failure.ok()) continue;
        winner = nullptr;  // it may have kept a better config out of the round
        result_.causes.Add(finalist.config, finalist.failure);
        HONE_RETURN_IF_ERROR(
            history_.Record(finalist.config, finalist.failure, db::Purpose::kRetiming, 0));
      }
    }

    // A noisy search may have kept the best configs out of the rounds.
    result_.noisy = noise > kQuietNoise || 2 * noisy_trials_ > result_.trials;
    if (result_.noisy && history_.verdict() && winner->config == history_.incumbent()) {
      KeepVerdict();
      return absl::OkStatus();
    }
    result_.config = winner->config;
    result_.kernel_us = Median(winner->times);
    if (const Finalist& first = finalists.front();
        first.config == result_.default_config && first.failure.ok()) {
      result_.default_us = TimeBeside(first, *winner);
    }
    FindBestSearched();
    return history_.Conclude(winner->config, {.kernel_us = result_.kernel_us,
                                              .default_config = result_.default_config.ToString(),
                                              .default_us = result_.default_us,
                                              .budget = spent.ToString(),
                                              .noisy = result_.noisy});
  }

  void FindBestSearched() {
    if (Searched(result_.config)) {
      result_.best_searched = result_.config;
      result_.best_searched_us = result_.kernel_us;
      return;
    }
    for (const TrialHistory::Result* result : history_.Ranking()) {
      if (!Searched(result->config)) continue;
      result_.best_searched = result->config;
      result_.best_searched_us = *result->kernel_us;
      return;
    }
  }

  bool Searched(const Config& config) const {
    return std::ranges::count(budget_.families, config.family()) > 0;
  }

  double SecondsShare() const {
    return (trial_runner_.WorkSeconds() - started_) / quota_.search_seconds;
  }

  const Problem& problem_;
  const TuneOptions& options_;
  const std::vector<const Family*> families_;
  Budget budget_;
  TrialHistory history_;
  TrialRunner& trial_runner_;
  TuneResult result_;

  TrialQuota quota_;
  std::unique_ptr<Search> search_;
  TrialHistory::Result best_;
  int64_t earlier_trials_ = 0;  // that count against the budget
  int64_t proposed_ = 0;
  int64_t passed_over_ = 0;  // because memory ran out, or their workers were killed
  int64_t kills_ = 0;
  int64_t hangs_ = 0;
  int64_t noisy_trials_ = 0;
  bool last_was_noisy_ = false;
  bool exhausted_ = false;
  double started_ = 0;  // on the trial runner's clock, as is the next
  double last_trial_ended_ = 0;
  double fraction_ = 0;
};

// As Tuner::Race, once.
absl::StatusOr<double> RunHeat(TrialRunner& runner, const Problem& problem, const Config& config,
                               const Cancelled& cancelled) {
  constexpr double kLeastGain = 1.03;
  const bool yields = runner.options().background;
  HONE_RETURN_IF_ERROR(runner.Begin(
      problem, yields ? TrialRunner::Purpose::kRacing : TrialRunner::Purpose::kTiming, cancelled));
  const Lease::Hold hold = yields ? nullptr : runner.lease().Serve();
  HONE_ASSIGN_OR_RETURN(const auto turn, yields ? runner.TakeTurn() : TrialRunner::Turn());

  std::vector<Finalist> pair = {{DefaultConfig(problem, runner.device())}, {config}};
  HONE_ASSIGN_OR_RETURN(const double noise, Retime(runner, pair, /*rounds=*/15, /*seconds=*/0.5));
  HONE_RETURN_IF_ERROR(pair[1].failure);
  if (!pair[0].failure.ok()) return 1;
  const double speedup = TimeBeside(pair[0], pair[1]) / Median(pair[1].times);
  const bool wins = speedup >= kLeastGain && Judge(pair, 1, noise) == &pair[1];
  return wins ? speedup : std::min(speedup, 1.0);
}

}  // namespace

std::filesystem::path DefaultWorkerProgram() {
  std::error_code unreadable;
  return std::filesystem::read_symlink("/proc/self/exe", unreadable).parent_path() / "hone-worker";
}

Tuner::Tuner(DeviceInfo device, TunerOptions options)
    : trial_runner_(std::make_unique<TrialRunner>(std::move(device), std::move(options))) {}

Tuner::~Tuner() = default;

absl::StatusOr<TuneResult> Tuner::Tune(const Problem& problem, db::Store& store,
                                       const TuneOptions& options) {
  if (problem.empty()) {
    return InvalidArgument("the problem's result is empty, so there is nothing to tune");
  }
  HONE_RETURN_IF_ERROR(options.budget.Check(&problem));
  const DeviceInfo& device = trial_runner_->device();
  HONE_ASSIGN_OR_RETURN(auto families, ChosenFamilies(options.budget.families, problem, device));
  const db::Key key = SubjectOf(problem, device).key;
  const db::TuningMark mark(store, key);
  if (options.budget.force) HONE_RETURN_IF_ERROR(store.ForgetTrials(key));
  HONE_ASSIGN_OR_RETURN(TrialHistory history, TrialHistory::Read(problem, device, store));
  Tuning tuning(problem, options, std::move(families), std::move(history), *trial_runner_);
  return tuning.Run(store);
}

absl::Status Tuner::Verify(const Problem& problem, const Config& config,
                           const Cancelled& cancelled) {
  if (problem.empty()) return absl::OkStatus();
  HONE_RETURN_IF_ERROR(trial_runner_->Begin(problem, TrialRunner::Purpose::kVerifying, cancelled));
  const Lease::Hold hold = trial_runner_->lease().Serve();
  return trial_runner_->Verify(config).status();
}

absl::StatusOr<double> Tuner::Time(const Problem& problem, const Config& config,
                                   const Cancelled& cancelled) {
  if (problem.empty()) return 0;
  HONE_RETURN_IF_ERROR(trial_runner_->Begin(problem, TrialRunner::Purpose::kTiming, cancelled));
  const Lease::Hold hold = trial_runner_->lease().Serve();
  return Measure(*trial_runner_, config, /*best_us=*/0, /*samples=*/31);
}

absl::StatusOr<double> Tuner::Race(const Problem& problem, const Config& config,
                                   const Cancelled& cancelled) {
  // Where the operands happen to lie can decide one heat, so a winner must repeat it on new ones.
  HONE_ASSIGN_OR_RETURN(const double first, RunHeat(*trial_runner_, problem, config, cancelled));
  if (first <= 1) return first;
  HONE_ASSIGN_OR_RETURN(const double second, RunHeat(*trial_runner_, problem, config, cancelled));
  return std::min(first, second);
}

absl::StatusOr<double> Tuner::Serve(const Problem& problem, const Config& config,
                                    const Operands& operands, const Cancelled& cancelled) {
  HONE_RETURN_IF_ERROR(trial_runner_->Begin(problem, TrialRunner::Purpose::kVerifying, cancelled));
  const bool is_reused = trial_runner_->has_worker();
  const absl::StatusOr<double> time = trial_runner_->Serve(config, operands);
  // An earlier call's stray write may have been the cause.
  const bool tries_anew = is_reused && FaultOf(time.status()) == db::Outcome::kCrashed;
  return tries_anew ? trial_runner_->Serve(config, operands) : time;
}

absl::StatusOr<DeviceInfo> Tuner::Probe() {
  HONE_ASSIGN_OR_RETURN(const auto answer, trial_runner_->AskOfDevice({worker::Request::kProbe}));
  DeviceInfo info = trial_runner_->device();
  info.local_memory_bytes = static_cast<int64_t>(answer.first);
  for (const auto word : absl::StrSplit(answer.text, ' ', absl::SkipEmpty()))
    info.features.emplace(word);
  return info;
}

absl::StatusOr<DeviceLimits> Tuner::MeasureLimits(DType dtype) {
  HONE_ASSIGN_OR_RETURN(
      const auto answer,
      trial_runner_->AskOfDevice({worker::Request::kLimits, std::string(NameOf(dtype))}));
  return DeviceLimits{answer.first, answer.second};
}

}  // namespace hone
