#include "kernels/core/catalog.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/status_macros.h"

namespace hone {
namespace cpu {
std::unique_ptr<Family> MakeRowsFamily();
std::unique_ptr<Family> MakeAcrossFamily();
std::unique_ptr<Family> MakeStridedFamily();
std::unique_ptr<Family> MakeFoldedFamily();
std::unique_ptr<Family> MakePackedFamily();
std::unique_ptr<Family> MakeDirectFamily();
std::unique_ptr<Family> MakeMatvecFamily();
}  // namespace cpu
namespace opencl {
std::unique_ptr<Family> MakeSerialSoftmax();
std::unique_ptr<Family> MakeParallelSoftmax();
std::unique_ptr<Family> MakeStagedSoftmax();
std::unique_ptr<Family> MakeSplitSoftmax();
std::unique_ptr<Family> MakeRegistersSoftmax();
std::unique_ptr<Family> MakeCooperativeSoftmax();
std::unique_ptr<Family> MakeColumnsSoftmax();
std::unique_ptr<Family> MakeNativeMatmul();
std::unique_ptr<Family> MakeReshapedRhsMatmul();
std::unique_ptr<Family> MakeReshapedMatmul();
std::unique_ptr<Family> MakeTiledMatmul();
std::unique_ptr<Family> MakeStreamMatmul();
std::unique_ptr<Family> MakeMmaMatmul();
std::unique_ptr<Family> MakeWgmmaMatmul();
}  // namespace opencl
namespace {

class EmptyPlan : public Plan {
 public:
  absl::StatusOr<double> RunAll(absl::Span<const Operands>) override { return 0.0; }
};

// Never destroyed, since threads may still use families while the process exits.
std::vector<std::unique_ptr<Family>>& Registry() {
  static auto& families = *[] {
    auto* all = new std::vector<std::unique_ptr<Family>>;
    for (auto make :
         {cpu::MakeRowsFamily, cpu::MakeAcrossFamily, cpu::MakeStridedFamily, cpu::MakeFoldedFamily,
          cpu::MakePackedFamily, cpu::MakeDirectFamily, cpu::MakeMatvecFamily})
      all->push_back(make());
#ifdef HONE_OPENCL
    for (auto make :
         {opencl::MakeSerialSoftmax, opencl::MakeParallelSoftmax, opencl::MakeStagedSoftmax,
          opencl::MakeSplitSoftmax, opencl::MakeRegistersSoftmax, opencl::MakeCooperativeSoftmax,
          opencl::MakeColumnsSoftmax, opencl::MakeNativeMatmul, opencl::MakeReshapedRhsMatmul,
          opencl::MakeReshapedMatmul, opencl::MakeTiledMatmul, opencl::MakeStreamMatmul,
          opencl::MakeMmaMatmul, opencl::MakeWgmmaMatmul})
      all->push_back(make());
#endif
    return all;
  }();
  return families;
}

Config DefaultOf(const Family& family, const Problem& problem, const DeviceInfo& device) {
  return family.SpaceFor(problem, device).Nearest(family.Suggest(problem, device).front());
}

}  // namespace

const std::vector<std::unique_ptr<Family>>& AllFamilies() { return Registry(); }

void RegisterFamily(std::unique_ptr<Family> family) { Registry().push_back(std::move(family)); }

const Family* FindFamily(absl::string_view name) {
  for (const auto& family : AllFamilies()) {
    if (family->name() == name) return family.get();
  }
  return nullptr;
}

absl::StatusOr<const Family*> FamilyFor(absl::string_view name, const Problem& problem,
                                        const DeviceInfo& device) {
  const Family* family = FindFamily(name);
  std::string fault;
  if (family == nullptr) {
    fault = "is unknown";
  } else if (family->backend() != device.backend) {
    fault = absl::StrCat("does not run on ", device.id);
  } else if (absl::Status support = family->Supports(problem, device); !support.ok()) {
    fault = absl::StrCat("cannot run this problem: ", support.message());
  } else {
    return family;
  }
  return absl::InvalidArgumentError(absl::StrCat(
      "family '", name, "' ", fault, "; on ", device.id, " this problem can use ",
      absl::StrJoin(FamiliesFor(problem, device), ", ",
                    [](auto* out, auto* usable) { absl::StrAppend(out, usable->name()); })));
}

std::vector<const Family*> FamiliesFor(const Problem& problem, const DeviceInfo& device) {
  std::vector<const Family*> usable;
  for (const auto& family : AllFamilies()) {
    if (family->backend() == device.backend && family->Supports(problem, device).ok()) {
      usable.push_back(family.get());
    }
  }
  std::ranges::stable_sort(usable, std::greater<>(),
                           [&](const Family* family) { return family->Rank(problem, device); });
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
