#include "server/engine/serving/chooser.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <limits>

#include "absl/strings/str_join.h"
#include "base/status.h"
#include "kernels/core/catalog.h"
#include "tuner/cache_keys.h"

namespace hone {
namespace {

constexpr std::chrono::milliseconds kRefreshInterval(2);

// Most lookups end with the first few neighbours, so the rest are read only when those do not fit.
constexpr int kNeighbourCounts[] = {4, 64};

// Defaults are always right, so a cache that cannot be read costs speed and nothing else.
template <typename T>
T OrNothing(absl::StatusOr<T> read) {
  if (read.ok()) return *std::move(read);
  spdlog::warn("serving without the cache: {}", std::string(read.status().message()));
  return T();
}

// A neighbour's config must fit as it is, which is quick to check. A problem's own may be from a
// build with fewer parameters, and then takes the others from the default.
absl::StatusOr<Config> CachedConfig(absl::string_view text, const Problem& problem,
                                    const DeviceInfo& device, Origin origin) {
  HONE_ASSIGN_OR_RETURN(Config config, Config::Parse(text));
  HONE_ASSIGN_OR_RETURN(const Family* family, FamilyFor(config.family(), problem, device));
  const absl::Status fits = family->SpaceFor(problem, device).Check(config);
  if (fits.ok()) return config;
  return origin == Origin::kNearest ? fits : ResolveConfig(text, problem, device);
}

// A config's threads and tiles suit problems of about its own size. For one far larger or smaller,
// the default, which is worked out from the sizes, is the better guess.
bool WithinReach(const db::Key& from, const db::Key& to, absl::Span<const double> weights) {
  constexpr double kReach = 8;
  double from_work = 1;
  double to_work = 1;
  const auto within = [](double a, double b) { return a <= kReach * b && b <= kReach * a; };
  for (size_t i = 0; i < std::min(from.sizes.size(), to.sizes.size()); ++i) {
    if (i < weights.size() && weights[i] > 1 && !within(from.sizes[i], to.sizes[i])) return false;
    from_work *= from.sizes[i];
    to_work *= to.sizes[i];
  }
  return within(from_work, to_work);
}

// What was tuned for an input that changes is a good guess for one that does not.
std::optional<Problem> WithoutConstants(const Problem& problem) {
  if (std::ranges::none_of(problem.inputs(), &TensorSpec::constant)) return std::nullopt;
  ProblemSpec spec = problem.spec();
  for (const Operand& operand : problem.op().operands) {
    if (operand.may_be_constant) spec.Set(operand.constant_attribute, false);
  }
  const absl::StatusOr<Problem> changing = Problem::Create(std::move(spec));
  return changing.ok() ? std::optional(*changing) : std::nullopt;
}

Decision DecisionFor(ManagedDevice& managed, Config config, Origin origin) {
  Choice choice = {managed.info().id, config.ToString(), origin};
  return {&managed, std::move(config), std::move(choice)};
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
  const std::string down =
      IsAuto(request.device) ? absl::StrJoin(context_.devices.Down(), ",") : "";
  return absl::StrCat(generation_.load(), " ", checker_.failures(), down, " ",
                      problem.key().ToString(), " ", request.device.size(), " ", request.device,
                      request.config);
}

absl::StatusOr<ManagedDevice*> Chooser::PickDevice(const Problem& problem, absl::string_view device,
                                                   absl::string_view family) {
  if (!IsAuto(device) || !family.empty()) return context_.devices.Find(device, &problem, family);
  ManagedDevice* fastest = nullptr;
  double least_us = std::numeric_limits<double>::infinity();
  for (const auto& managed : context_.devices.all()) {
    if (managed->device->IsDown() || !CanRun(problem, managed->info())) continue;
    const std::optional<db::Entry> entry = OrNothing(context_.store->Find(managed->KeyOf(problem)));
    const db::Verdict* winner = entry ? entry->Winner(managed->is_current) : nullptr;
    if (!winner) return context_.devices.Find(device, &problem);
    if (winner->kernel_us >= least_us) continue;
    fastest = managed.get();
    least_us = winner->kernel_us;
  }
  return fastest ? fastest : context_.devices.Find(device, &problem);
}

std::optional<Decision> Chooser::IfUsable(const Problem& problem, ManagedDevice& managed,
                                          absl::string_view text, Origin origin,
                                          const db::Entry& entry) {
  absl::StatusOr<Config> config = CachedConfig(text, problem, managed.info(), origin);
  if (!config.ok()) return std::nullopt;
  const std::optional<absl::Status> standing = checker_.Standing(problem, managed, *config);
  if (standing && !standing->ok()) return std::nullopt;
  Decision decision = DecisionFor(managed, *std::move(config), origin);
  decision.choice.entry_id = entry.id;
  decision.checked = standing.has_value();
  return decision;
}

std::optional<Decision> Chooser::FromOwnEntry(const Problem& problem, ManagedDevice& managed) {
  const std::optional<db::Entry> entry = OrNothing(context_.store->Find(managed.KeyOf(problem)));
  if (!entry) return std::nullopt;
  if (entry->pin) {
    if (auto pinned = IfUsable(problem, managed, entry->pin->config, Origin::kPinned, *entry)) {
      return pinned;
    }
  }
  const db::Verdict* winner = entry->Winner(managed.is_current);
  if (!winner) return std::nullopt;
  const bool current = managed.is_current(winner->config, winner->stamp);
  return IfUsable(problem, managed, winner->config, current ? Origin::kTuned : Origin::kStale,
                  *entry);
}

std::optional<Decision> Chooser::FromNeighbours(const Problem& problem, const Problem& like,
                                                ManagedDevice& managed) {
  const db::Key key = managed.KeyOf(like);
  const std::vector<double>& weights = problem.op().size_weights;
  size_t seen = 0;
  for (const int count : kNeighbourCounts) {
    const std::vector<db::Entry> near = OrNothing(context_.store->Nearest(key, count, weights));
    for (; seen < near.size(); ++seen) {
      const db::Entry& entry = near[seen];
      if (!WithinReach(entry.subject.key, key, weights)) continue;
      const db::Verdict* winner = entry.Winner(managed.is_current);
      if (!winner || entry.subject.key == managed.KeyOf(problem)) continue;
      auto decision = IfUsable(problem, managed, winner->config, Origin::kNearest, entry);
      if (!decision) continue;
      // A config that has passed here on its own shape is trusted on its constraints. An imported
      // one has not, and is checked first.
      auto home = OrNothing(context_.store->LocalTrial(
          entry.subject.key, winner->config, StampOf(problem, decision->config, managed.info())));
      if (!home)
        home =
            OrNothing(context_.store->LocalTrial(entry.subject.key, winner->config, winner->stamp));
      if (home && home->outcome != db::Outcome::kOk) continue;
      decision->checked =
          decision->checked || home || checker_.HasPassed(problem, managed, decision->config);
      return decision;
    }
    if (std::ssize(near) < count) break;
  }
  return std::nullopt;
}

absl::StatusOr<Decision> Chooser::FromDefaults(const Problem& problem, ManagedDevice& managed) {
  Config config = DefaultConfig(problem, managed.info());
  const absl::Status standing =
      checker_.Standing(problem, managed, config).value_or(absl::OkStatus());
  if (standing.ok()) return DecisionFor(managed, std::move(config), Origin::kDefault);
  for (const Family* family : FamiliesFor(problem, managed.info())) {
    for (Config& guess : Guesses(*family, problem, managed.info())) {
      if (checker_.Standing(problem, managed, guess).value_or(absl::OkStatus()).ok()) {
        return DecisionFor(managed, std::move(guess), Origin::kDefault);
      }
    }
  }
  return standing;
}

absl::StatusOr<Decision> Chooser::Consult(const Problem& problem, const Request& request) {
  const std::string family = request.config.substr(0, request.config.find(':'));
  HONE_ASSIGN_OR_RETURN(ManagedDevice* const managed, PickDevice(problem, request.device, family));
  if (!request.config.empty()) {
    HONE_ASSIGN_OR_RETURN(Config config, ResolveConfig(request.config, problem, managed->info()));
    const std::optional<absl::Status> standing = checker_.Standing(problem, *managed, config);
    HONE_RETURN_IF_ERROR(standing.value_or(absl::OkStatus()));
    Decision forced = DecisionFor(*managed, std::move(config), Origin::kForced);
    forced.checked = standing.has_value();
    return forced;
  }
  if (!problem.empty()) {
    if (auto own = FromOwnEntry(problem, *managed)) return *std::move(own);
    if (auto near = FromNeighbours(problem, problem, *managed)) return *std::move(near);
    if (const std::optional<Problem> plain = WithoutConstants(problem)) {
      if (auto near = FromNeighbours(problem, *plain, *managed)) return *std::move(near);
    }
  }
  return FromDefaults(problem, *managed);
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
  // A failure is remembered, so the next proposal is another config.
  for (;;) {
    HONE_ASSIGN_OR_RETURN(std::shared_ptr<const Decision> decision, Propose(problem, request));
    if (decision->checked) return decision;
    const absl::Status passed =
        checker_.Check(problem, *decision->managed, decision->config, request.cancelled);
    if (passed.ok()) return decision;
    if (!absl::IsFailedPrecondition(passed) || decision->choice.origin == Origin::kForced)
      return passed;
    spdlog::warn("{}", std::string(passed.message()));
  }
}

}  // namespace hone
