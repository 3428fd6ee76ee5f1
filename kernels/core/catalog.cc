#include "kernels/core/catalog.h"

#include <algorithm>

#include "base/status.h"
#include "base/words.h"

namespace hone {
namespace {

class EmptyPlan : public Plan {
 public:
  absl::StatusOr<double> RunAll(absl::Span<const Operands>) override { return 0.0; }
  absl::Status ReadyToEnqueue() override { return absl::OkStatus(); }
  absl::Status Enqueue(const Call&) const override { return absl::OkStatus(); }
};

Config DefaultOf(const Family& family, const Problem& problem, const DeviceInfo& device) {
  return family.SpaceFor(problem, device).Nearest(family.Suggest(problem, device).front());
}

const Family* FindAmong(const std::vector<FamilyRule>& rules, absl::string_view name) {
  for (const FamilyRule& rule : rules) {
    if (rule.family->name() == name) return rule.family.get();
  }
  return nullptr;
}

absl::Status Support(const Family& family, const Problem& problem, const DeviceInfo& device) {
  if (family.variant() == problem.variant()) return family.Supports(problem, device);
  if (family.variant().empty()) return InvalidArgument("it is not for ", problem.variant());
  return InvalidArgument("it is for ", family.variant());
}

}  // namespace

std::vector<const Family*> FamiliesOf(const Operator& op) {
  std::vector<const Family*> families;
  for (const FamilyRule& rule : op.families) {
    if (!rule.when) families.push_back(rule.family.get());
  }
  return families;
}

const Family* FindFamily(const Operator& op, absl::string_view name) {
  return FindAmong(op.families, name);
}

const Family* FindFamily(const Problem& problem, absl::string_view name) {
  return FindAmong(problem.families(), name);
}

absl::StatusOr<const Family*> FamilyFor(absl::string_view name, const Problem& problem,
                                        const DeviceInfo& device) {
  const Family* family = FindFamily(problem, name);
  std::string fault;
  if (family == nullptr) {
    fault = "is unknown";
    for (const Operator& other : AllOperators()) {
      if (FindFamily(other, name)) fault = "cannot run this problem: it is for " + other.name;
    }
  } else if (!family->RunsOn(device.backend)) {
    fault = absl::StrCat("does not run on ", device.id);
  } else if (absl::Status support = Support(*family, problem, device); !support.ok()) {
    fault = absl::StrCat("cannot run this problem: ", support.message());
  } else {
    return family;
  }
  return InvalidArgument(
      "family '", name, "' ", fault, "; on ", device.id, " this problem can use ",
      JoinWords(FamiliesFor(problem, device), [](const Family* usable) { return usable->name(); }));
}

bool CanRun(const Problem& problem, const DeviceInfo& device) {
  return std::ranges::any_of(problem.families(), [&](const FamilyRule& rule) {
    return rule.family->RunsOn(device.backend) && Support(*rule.family, problem, device).ok();
  });
}

std::vector<const Family*> FamiliesFor(const Problem& problem, const DeviceInfo& device) {
  std::vector<const Family*> usable;
  for (const auto& [family, when] : problem.families()) {
    if (!family->RunsOn(device.backend) || std::ranges::count(usable, family.get())) continue;
    if (Support(*family, problem, device).ok() && (!when || when(problem, device))) {
      usable.push_back(family.get());
    }
  }
  return usable;
}

std::vector<Config> Guesses(const Family& family, const Problem& problem,
                            const DeviceInfo& device) {
  const Space space = family.SpaceFor(problem, device);
  std::vector<Config> guesses;
  for (const Config& wish : family.Suggest(problem, device)) {
    Config config = space.Nearest(wish);
    if (std::ranges::count(guesses, config) == 0) guesses.push_back(std::move(config));
  }
  return guesses;
}

Config DefaultConfig(const Problem& problem, const DeviceInfo& device) {
  return DefaultOf(*FamiliesFor(problem, device).front(), problem, device);
}

std::vector<Config> Defaults(const Problem& problem, const DeviceInfo& device) {
  const Family& family = *FamiliesFor(problem, device).front();
  std::vector<Config> defaults = family.Fallbacks(device);
  defaults.insert(defaults.begin(), DefaultOf(family, problem, device));
  return defaults;
}

absl::StatusOr<Config> ResolveConfig(absl::string_view text, const Problem& problem,
                                     const DeviceInfo& device) {
  HONE_ASSIGN_OR_RETURN(const Config given, Config::Parse(text));
  HONE_ASSIGN_OR_RETURN(const Family* family, FamilyFor(given.family(), problem, device));
  const Space space = family->SpaceFor(problem, device);
  Config config = DefaultOf(*family, problem, device);
  for (const auto& [name, value] : given.settings()) config.Set(name, value);
  const absl::Status status = space.Check(config);
  if (status.ok()) return config;
  // The default's other values may be all that is wrong.
  const Config moved = space.Nearest(config, given);
  const auto kept = [&](const Config::Setting& setting) {
    return std::ranges::count(moved.settings(), setting) > 0;
  };
  if (space.Allows(moved) && std::ranges::all_of(given.settings(), kept)) return moved;
  return status;
}

absl::StatusOr<std::unique_ptr<Plan>> MakePlan(const Problem& problem, const Config& config,
                                               Device& device) {
  HONE_ASSIGN_OR_RETURN(const Family* family, FamilyFor(config.family(), problem, device.info()));
  HONE_RETURN_IF_ERROR(family->SpaceFor(problem, device.info()).Check(config));
  if (problem.empty()) return std::make_unique<EmptyPlan>();
  return family->MakePlan(problem, config, device);
}

}  // namespace hone
