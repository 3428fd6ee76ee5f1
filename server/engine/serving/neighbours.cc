#include "server/engine/serving/neighbours.h"

#include <algorithm>

#include "base/status.h"
#include "kernels/core/catalog.h"
#include "kernels/core/problem_text.h"
#include "tuner/cache_keys.h"

namespace hone {
namespace {

// Most lookups end with the first few neighbours, so the rest are read only when those give
// nothing.
constexpr int kNeighbourCounts[] = {4, 64};

constexpr double kReach = 8;
constexpr double kLeastGain = 1.02;

// A config's threads and tiles suit problems of about its own size: in the work, and in each size
// that weighs more than the others.
bool WithinReach(const db::Key& from, const db::Key& to, absl::Span<const double> weights) {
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
std::vector<std::string> KindsLike(const Problem& problem) {
  std::vector<std::string> kinds = {problem.key().kind};
  if (std::ranges::none_of(problem.inputs(), &TensorSpec::constant)) return kinds;
  ProblemSpec spec = problem.spec();
  for (const Operand& operand : problem.op().operands) {
    if (operand.may_be_constant) spec.Set(operand.constant_attribute, false);
  }
  if (const auto changing = Problem::Create(std::move(spec)); changing.ok())
    kinds.push_back(changing->key().kind);
  return kinds;
}

// Much of a winner only follows from its own sizes, such as a block that is as large as the matrix.
// So this takes what the tuning changed, and leaves the rest to the family's rule.
std::optional<Config> CarryOver(const Config& winner, const db::Entry& home, const Family& family,
                                const Problem& problem, const DeviceInfo& device) {
  // A user's kernel has the same default at every size.
  const absl::StatusOr<Problem> there =
      problem.user() ? problem : ParseProblem(home.subject.problem);
  if (!there.ok() || !family.Supports(*there, device).ok()) return std::nullopt;
  const Config before = Guesses(family, *there, device).front();
  Config wish = Guesses(family, problem, device).front();
  for (const Config::Setting& setting : winner.settings()) {
    if (std::ranges::count(before.settings(), setting) == 0) wish.Set(setting.name, setting.value);
  }
  return family.SpaceFor(problem, device).Nearest(wish);
}

std::optional<BorrowedConfig> BorrowFrom(const db::Entry& entry, ConfigChecker& checker,
                                         const Problem& problem, const ManagedDevice& managed) {
  const db::Key &from = entry.subject.key, to = managed.KeyOf(problem);
  const bool is_own = from.kind == to.kind && from.sizes == to.sizes;
  if (is_own || !WithinReach(from, to, problem.op().size_weights)) return {};
  const db::Verdict* verdict = entry.Winner(CurrentOn(managed.unprobed(), problem));
  if (!verdict || verdict->noisy || verdict->default_us < kLeastGain * verdict->kernel_us)
    return {};
  const absl::StatusOr<Config> winner = Config::Parse(verdict->config);
  if (!winner.ok()) return {};
  const absl::StatusOr<const Family*> family = FamilyFor(winner->family(), problem, managed.info());
  if (!family.ok()) return {};

  const std::optional<Config> moved = CarryOver(*winner, entry, **family, problem, managed.info());
  if (!moved || *moved == DefaultConfig(problem, managed.info())) return {};
  if (!checker.Standing(problem, managed, *moved).value_or(absl::OkStatus()).ok()) return {};
  return BorrowedConfig{*moved, entry.id};
}

}  // namespace

absl::StatusOr<std::optional<BorrowedConfig>> BorrowConfig(const EngineContext& context,
                                                           ConfigChecker& checker,
                                                           const Problem& problem,
                                                           const ManagedDevice& managed) {
  for (const std::string& kind : KindsLike(problem)) {
    for (const std::string& model : managed.models) {
      size_t seen = 0;
      for (const int count : kNeighbourCounts) {
        HONE_ASSIGN_OR_RETURN(const std::vector<db::Entry> near,
                              context.store->Nearest({model, kind, problem.key().sizes}, count,
                                                     problem.op().size_weights));
        for (; seen < near.size(); ++seen) {
          if (auto found = BorrowFrom(near[seen], checker, problem, managed)) return found;
        }
        if (std::ssize(near) < count) break;
      }
    }
  }
  return std::nullopt;
}

}  // namespace hone
