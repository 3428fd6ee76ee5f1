#include "embed/onnx/planner.h"

#include "base/status.h"
#include "kernels/core/catalog.h"
#include "kernels/core/problem_text.h"

namespace hone::onnx {
namespace {

// The family's default for the problem, but for what settles how `like` packs a weight.
Config PackingLike(const Config& like, const Family& family, const Problem& problem,
                   const DeviceInfo& device) {
  Config fixed, wish = Guesses(family, problem, device).front();
  for (const char* name : {"isa", "tile"}) {
    if (!like.Find(name) || !wish.Find(name)) continue;
    fixed.Set(name, *like.Find(name));
    wish.Set(name, *like.Find(name));
  }
  return family.SpaceFor(problem, device).Nearest(wish, fixed);
}

}  // namespace

Planner::Result Planner::Make(const Problem& problem, const Config& config) const {
  HONE_ASSIGN_OR_RETURN(std::unique_ptr<Plan> plan, MakePlan(problem, config, *device_));
  return std::make_shared<const Planned>(Planned{problem, config, std::move(plan)});
}

Planner::Result Planner::Packer(const Problem& problem) const {
  const DeviceInfo& device = device_->info();
  for (const TunedSize& size : tuned_) {
    const auto family = FamilyFor(size.config.family(), problem, device);
    if (size.problem.key().kind != problem.key().kind || !family.ok()) continue;
    if (Result made = Make(problem, PackingLike(size.config, **family, problem, device)); made.ok())
      return made;
  }
  return Make(problem, DefaultConfig(problem, device));
}

Planner::Result Planner::Choose(const Problem& problem, const Planned* packer) const {
  Result made;
  const auto suits = [&](const Config& config) {
    made = Make(problem, config);
    return made.ok() &&
           (!packer || (*made)->plan->preparation().layout == packer->plan->preparation().layout);
  };
  for (const TunedSize& size : tuned_) {
    if (size.problem.key() == problem.key() && suits(size.config)) return made;
  }
  const DeviceInfo& device = device_->info();
  for (const Family* family : FamiliesFor(problem, device)) {
    const std::vector<Config> guesses = Guesses(*family, problem, device);
    if (suits(guesses.front())) return made;
    if (packer && suits(PackingLike(packer->config, *family, problem, device))) return made;
    if (std::ranges::any_of(guesses, suits)) return made;
  }
  return Internal("no config of ", FormatProblem(problem), " reads the weight as it is packed");
}

Planner::Result Planner::PlanFor(const Problem& problem, const Planned* packer) const {
  const std::string layout = packer ? packer->plan->preparation().layout : "";
  return plans_.Get(problem.identity() + layout, [&] { return Choose(problem, packer); });
}

}  // namespace hone::onnx
