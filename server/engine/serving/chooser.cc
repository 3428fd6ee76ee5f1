#include "server/engine/serving/chooser.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <limits>
#include <map>

#include "absl/strings/str_join.h"
#include "base/status.h"
#include "kernels/core/catalog.h"
#include "server/engine/serving/neighbours.h"
#include "tuner/cache_keys.h"
#include "tuner/trial_runner.h"

namespace hone {
namespace {

constexpr std::chrono::milliseconds kRefreshInterval(2);
constexpr std::chrono::minutes kShunInterval(5);
constexpr std::chrono::seconds kPatience(55);

// Defaults are always right, so a cache that cannot be read costs speed and nothing else.
template <typename T>
T OrNothing(absl::StatusOr<T> read) {
  if (read.ok()) return *std::move(read);
  spdlog::warn("serving without the cache: {}", std::string(read.status().message()));
  return T();
}

// A config from a build with fewer parameters takes the others from the default.
absl::StatusOr<Config> CachedConfig(absl::string_view text, const Problem& problem,
                                    const DeviceInfo& device) {
  HONE_ASSIGN_OR_RETURN(Config config, Config::Parse(text));
  HONE_ASSIGN_OR_RETURN(const Family* family, FamilyFor(config.family(), problem, device));
  if (family->SpaceFor(problem, device).Check(config).ok()) return config;
  return ResolveConfig(text, problem, device);
}

}  // namespace

void Chooser::Refresh() {
  const Clock::time_point now = Clock::now();
  if (const absl::StatusOr<int64_t> read = context_.store->Generation(); read.ok()) {
    // Another thread may have read a later one meanwhile.
    int64_t seen = generation_;
    while (seen < *read && !generation_.compare_exchange_weak(seen, *read)) {
    }
  }
  refreshed_ = now;
}

std::string Chooser::DecisionKey(const Problem& problem, const Request& request) {
  if (Clock::now() - refreshed_.load() > kRefreshInterval) Refresh();
  std::string down;
  for (const auto& managed : context_.devices.all()) {
    if (IsAuto(request.device) && !managed->SuitsAuto()) down += managed->unprobed().id;
  }
  return absl::StrCat(generation_.load(), " ", checker_.news(), down, " ",
                      problem.user() ? problem.identity() : problem.key().ToString(), " ",
                      request.device.size(), " ", request.device, request.config);
}

absl::StatusOr<ManagedDevice*> Chooser::PickDevice(const Problem& problem, absl::string_view device,
                                                   absl::string_view family) {
  if (!IsAuto(device) || !family.empty()) return context_.devices.Find(device, &problem, family);
  ManagedDevice* fastest = nullptr;
  double least_us = std::numeric_limits<double>::infinity();
  std::map<std::string, bool> is_tuned;  // by hardware, which may have an OpenCL and a CUDA id
  for (const auto& managed : context_.devices.all()) {
    if (!managed->SuitsAuto() || !CanRun(problem, managed->info())) continue;
    const std::vector<db::Entry> entries = OrNothing(context_.EntriesOf(problem, *managed));
    const DeviceInfo& info = managed->info();
    const db::Verdict* winner =
        entries.empty() ? nullptr : entries[0].Winner(CurrentOn(info, problem));
    const bool has_time = winner && !winner->noisy;
    if (!has_time && info.location.empty()) return context_.devices.Find(device, &problem);
    is_tuned[info.location] |= has_time;
    if (!has_time || winner->kernel_us >= least_us) continue;
    fastest = managed.get();
    least_us = winner->kernel_us;
  }
  const bool is_known =
      fastest && std::ranges::all_of(is_tuned, [](auto& it) { return it.second; });
  return is_known && fastest->device->Wake().ok() ? fastest
                                                  : context_.devices.Find(device, &problem);
}

Decision Chooser::DecisionFor(const Problem& problem, ManagedDevice& managed, Config config,
                              Origin origin) {
  Choice choice = {managed.info().id, config.ToString(), origin};
  const bool checked = checker_.IsCleared(problem, managed, config, origin == Origin::kDefault);
  return {&managed, std::move(config), std::move(choice), checked};
}

std::optional<Decision> Chooser::IfUsable(const Problem& problem, ManagedDevice& managed,
                                          absl::string_view text, Origin origin,
                                          const db::Entry& entry) {
  absl::StatusOr<Config> config = CachedConfig(text, problem, managed.info());
  if (!config.ok() || !checker_.Standing(problem, managed, *config).value_or(absl::OkStatus()).ok())
    return std::nullopt;
  Decision decision = DecisionFor(problem, managed, *std::move(config), origin);
  decision.choice.entry_id = entry.id;
  return decision;
}

std::optional<Decision> Chooser::FromOwnEntries(const Problem& problem, ManagedDevice& managed) {
  const db::IsCurrent is_current = CurrentOn(managed.unprobed(), problem);
  for (const db::Entry& entry : OrNothing(context_.EntriesOf(problem, managed))) {
    if (entry.pin) {
      if (auto pinned = IfUsable(problem, managed, entry.pin->config, Origin::kPinned, entry))
        return pinned;
    }
    const db::Verdict* winner = entry.Winner(is_current);
    if (!winner) continue;
    const Origin origin =
        is_current(winner->config, winner->stamp) ? Origin::kTuned : Origin::kStale;
    if (auto won = IfUsable(problem, managed, winner->config, origin, entry)) return won;
  }
  return std::nullopt;
}

absl::StatusOr<Decision> Chooser::FromDefaults(const Problem& problem, ManagedDevice& managed) {
  Config config = DefaultConfig(problem, managed.info());
  const absl::Status standing =
      checker_.Standing(problem, managed, config).value_or(absl::OkStatus());
  if (standing.ok()) return DecisionFor(problem, managed, std::move(config), Origin::kDefault);
  for (const Family* family : FamiliesFor(problem, managed.info())) {
    for (Config& guess : problem.user() ? Defaults(problem, managed.info())
                                        : Guesses(*family, problem, managed.info())) {
      if (checker_.Standing(problem, managed, guess).value_or(absl::OkStatus()).ok()) {
        return DecisionFor(problem, managed, std::move(guess), Origin::kDefault);
      }
    }
  }
  return standing;
}

absl::StatusOr<Decision> Chooser::OnDevice(const Problem& problem, ManagedDevice& managed) {
  if (problem.empty()) return FromDefaults(problem, managed);
  if (auto own = FromOwnEntries(problem, managed)) return *std::move(own);
  const std::optional<BorrowedConfig> borrowed =
      OrNothing(BorrowConfig(context_, checker_, problem, managed));
  if (!borrowed) return FromDefaults(problem, managed);

  const std::optional<double> speedup = checker_.Speedup(problem, managed, borrowed->config);
  if (speedup > 1) {
    Decision decision = DecisionFor(problem, managed, borrowed->config, Origin::kNearest);
    decision.choice.entry_id = borrowed->entry_id;
    return decision;
  }
  HONE_ASSIGN_OR_RETURN(Decision decision, FromDefaults(problem, managed));
  if (!speedup) decision.challenger = borrowed->config;
  return decision;
}

absl::StatusOr<Decision> Chooser::Consult(const Problem& problem, const Request& request) {
  const std::string family = request.config.substr(0, request.config.find(':'));
  HONE_ASSIGN_OR_RETURN(ManagedDevice* const managed, PickDevice(problem, request.device, family));
  if (!request.config.empty()) {
    HONE_ASSIGN_OR_RETURN(Config config, ResolveConfig(request.config, problem, managed->info()));
    HONE_RETURN_IF_ERROR(checker_.Standing(problem, *managed, config).value_or(absl::OkStatus()));
    return DecisionFor(problem, *managed, std::move(config), Origin::kForced);
  }
  absl::StatusOr<Decision> decision = OnDevice(problem, *managed);
  ManagedDevice& cpu = context_.devices.cpu();
  if (decision.ok() || !IsAuto(request.device) || !CanRun(problem, cpu.info())) return decision;
  return OnDevice(problem, cpu);
}

absl::StatusOr<std::shared_ptr<const Decision>> Chooser::Propose(const Problem& problem,
                                                                 const Request& request) {
  const std::string key = DecisionKey(problem, request);
  HONE_ASSIGN_OR_RETURN(
      std::shared_ptr<const Decision> decision,
      decisions_.Get(key, [&]() -> absl::StatusOr<std::shared_ptr<const Decision>> {
        HONE_ASSIGN_OR_RETURN(Decision made, Consult(problem, request));
        return std::make_shared<const Decision>(std::move(made));
      }));
  if (!decision->checked) decisions_.Forget(key);
  return decision;
}

absl::StatusOr<std::shared_ptr<const Decision>> Chooser::Decide(const Problem& problem,
                                                                const Request& request) {
  const Clock::time_point start = Clock::now();
  // A failure is remembered, so the next proposal is another config.
  for (;;) {
    HONE_ASSIGN_OR_RETURN(std::shared_ptr<const Decision> decision, Propose(problem, request));
    if (decision->checked) return decision;
    const absl::Status passed =
        checker_.Check(problem, *decision->managed, decision->config, request.cancelled,
                       decision->choice.origin == Origin::kDefault);
    if (passed.ok()) return decision;
    ManagedDevice& cpu = context_.devices.cpu();
    const bool is_shunned = IsDriverFault(passed) && decision->managed != &cpu;
    if (is_shunned) decision->managed->shunned_until = Clock::now() + kShunInterval;
    const bool has_other = absl::IsFailedPrecondition(passed) ||
                           (is_shunned && IsAuto(request.device) && CanRun(problem, cpu.info()));
    // Arguments that hang one config of a user's kernel may hang dozens.
    const bool is_late = problem.user() && Clock::now() - start > kPatience;
    if (!has_other || is_late || decision->choice.origin == Origin::kForced) return passed;
    spdlog::warn("{}", std::string(passed.message()));
  }
}

}  // namespace hone
