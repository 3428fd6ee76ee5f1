#include "tuner/budget.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/status.h"
#include "kernels/core/catalog.h"
#include "kernels/core/number.h"
#include "tuner/search/search.h"

namespace hone {
namespace {

constexpr absl::string_view kEffortNames[] = {"rapid", "normal", "exhaustive"};

// An absent limit is no limit.
template <typename T>
bool AtLeast(const std::optional<T>& limit, const std::optional<T>& other) {
  return !limit || (other && *limit >= *other);
}

}  // namespace

absl::string_view NameOf(Effort effort) { return kEffortNames[static_cast<int>(effort)]; }

absl::StatusOr<Effort> ParseEffort(absl::string_view name) {
  for (const Effort effort : {Effort::kRapid, Effort::kNormal, Effort::kExhaustive}) {
    if (name == NameOf(effort)) return effort;
  }
  return InvalidArgument("effort '", name, "' is unknown; use one of ",
                         absl::StrJoin(kEffortNames, ", "));
}

Budget Budget::For(const Problem& problem, const DeviceInfo& device) const {
  const UserCode* user = problem.user();
  if (!user || is_stated || effort != Effort::kNormal || trials || seconds) return *this;
  Budget own = *this;
  own.trials = user->trials;
  own.seconds = user->seconds;
  if (user->fraction) {
    const int64_t configs = user->families[0].family->SpaceFor(problem, device).Count();
    own.trials = std::clamp<int64_t>(std::ceil(*user->fraction * configs), 1,
                                     own.trials.value_or(INT64_MAX));
  }
  return own;
}

absl::Status Budget::Check(const Problem* problem) const {
  if (trials && *trials < 1) {
    return InvalidArgument("--trials is ", *trials, ", but it must be at least 1");
  }
  if (seconds && !(std::isfinite(*seconds) && *seconds > 0)) {
    return InvalidArgument("--seconds is ", *seconds, ", but it must be positive and finite");
  }
  std::vector<absl::string_view> known;
  for (const Operator& op : AllOperators()) {
    for (const Family* family : FamiliesOf(op)) known.push_back(family->name());
  }
  for (const std::string& name : families) {
    if (std::ranges::count(known, name) > 0 || (problem && FindFamily(*problem, name))) continue;
    return InvalidArgument("family '", name, "' is unknown; use one of ",
                           absl::StrJoin(known, ", "));
  }
  return search.empty() ? absl::OkStatus() : MakeSearch(search, {}, seed).status();
}

std::string Budget::ToString() const {
  std::string text = absl::StrCat("effort=", NameOf(effort));
  if (trials) absl::StrAppend(&text, " trials=", *trials);
  if (seconds) absl::StrAppend(&text, " seconds=", FormatNumber(*seconds));
  if (!families.empty()) absl::StrAppend(&text, " families=", absl::StrJoin(families, ","));
  if (!search.empty()) absl::StrAppend(&text, " search=", search);
  if (seed != 0) absl::StrAppend(&text, " seed=", seed);
  if (force) absl::StrAppend(&text, " force");
  if (is_stated) absl::StrAppend(&text, " stated");
  return text;
}

std::optional<Budget> Budget::Parse(absl::string_view text) {
  Budget budget;
  for (const absl::string_view word : absl::StrSplit(text, ' ')) {
    const std::pair<absl::string_view, absl::string_view> field = absl::StrSplit(word, '=');
    const auto& [name, value] = field;
    if (name == "effort") {
      const absl::StatusOr<Effort> effort = ParseEffort(value);
      if (!effort.ok()) return std::nullopt;
      budget.effort = *effort;
    } else if (name == "families") {
      budget.families = absl::StrSplit(value, ',');
    } else if (name == "force" || name == "stated") {
      (name == "force" ? budget.force : budget.is_stated) = true;
    } else if (name == "search") {
      budget.search = std::string(value);
    } else if (!(name == "trials" && absl::SimpleAtoi(value, &budget.trials.emplace())) &&
               !(name == "seconds" && absl::SimpleAtod(value, &budget.seconds.emplace())) &&
               !(name == "seed" && absl::SimpleAtoi(value, &budget.seed))) {
      return std::nullopt;
    }
  }
  return budget;
}

bool Budget::Covers(const Budget& other) const {
  if (other.force) return false;
  const auto searched = [&](const std::string& name) { return std::ranges::count(families, name); };
  if (!families.empty() &&
      (other.families.empty() || !std::ranges::all_of(other.families, searched))) {
    return false;
  }
  const bool by_effort = !trials && !seconds;
  if (by_effort && effort == Effort::kExhaustive) return true;
  if (!other.trials && !other.seconds) return by_effort && effort >= other.effort;
  return !by_effort && AtLeast(trials, other.trials) && AtLeast(seconds, other.seconds);
}

absl::StatusOr<std::vector<const Family*>> ChosenFamilies(const std::vector<std::string>& names,
                                                          const Problem& problem,
                                                          const DeviceInfo& device) {
  for (const std::string& name : names) {
    HONE_RETURN_IF_ERROR(FamilyFor(name, problem, device).status());
  }
  std::vector<const Family*> families = FamiliesFor(problem, device);
  std::erase_if(families, [&](const Family* family) {
    return !names.empty() && std::ranges::count(names, family->name()) == 0;
  });
  return families;
}

}  // namespace hone
