#include "bench/lineup.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "base/status.h"
#include "kernels/core/catalog.h"

namespace hone::bench {
namespace {

bool Contains(const std::vector<std::string>& names, const std::string& name) {
  return std::ranges::count(names, name) > 0;
}

absl::StatusOr<Config> Best(const Problem& problem, Tuner& tuner, db::Store& store,
                            const Budget& budget) {
  HONE_ASSIGN_OR_RETURN(const TuneResult result,
                        tuner.Tune(problem, store, {.budget = budget, .resume = true}));
  if (budget.families.empty()) return result.config;
  if (Contains(budget.families, result.best_searched.family())) return result.best_searched;
  return NotFound("no config of ", absl::StrJoin(budget.families, " or "), " passed");
}

}  // namespace

absl::StatusOr<std::vector<Entrant>> Lineup(const Problem& problem, const DeviceInfo& device,
                                            Tuner& tuner, db::Store& store,
                                            const LineupOptions& options) {
  std::vector<std::string> usable;
  for (const Family* family : FamiliesFor(problem, device)) usable.emplace_back(family->name());
  Budget budget = options.budget;
  std::erase_if(budget.families, [&](const std::string& name) { return !Contains(usable, name); });

  // Families go first, since a finished search of them all would count as a search of each.
  std::vector<Entrant> entrants = {{kUntuned, DefaultConfig(problem, device)}};
  for (const std::string& family : options.each_family ? usable : std::vector<std::string>()) {
    Budget alone = budget;
    alone.families = {family};
    HONE_ASSIGN_OR_RETURN(Config config, Best(problem, tuner, store, alone));
    entrants.push_back({family, config});
  }
  if (options.tune) {
    HONE_ASSIGN_OR_RETURN(Config config, Best(problem, tuner, store, budget));
    entrants.insert(entrants.begin(), {kTuned, config});
  }
  for (const std::string& text : options.configs) {
    HONE_ASSIGN_OR_RETURN(const Config given, Config::Parse(text));
    const auto has_it = [&](const Operator& op) { return FindFamily(op, given.family()); };
    if (std::ranges::any_of(AllOperators(), has_it) && !Contains(usable, given.family())) continue;
    HONE_ASSIGN_OR_RETURN(Config config, ResolveConfig(text, problem, device));
    entrants.push_back({"forced", config});
  }
  return entrants;
}

}  // namespace hone::bench
