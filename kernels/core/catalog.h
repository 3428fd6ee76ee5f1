// The way from a problem to its families, its configs and a plan.

#ifndef HONE_KERNELS_CORE_CATALOG_H_
#define HONE_KERNELS_CORE_CATALOG_H_

#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "kernels/core/family.h"

namespace hone {

// Each family once, in the order of the operator's table.
std::vector<const Family*> FamiliesOf(const Operator& op);

// Null if there is none. Names are unique within an operator, across back ends.
const Family* FindFamily(const Operator& op, absl::string_view name);
const Family* FindFamily(const Problem& problem, absl::string_view name);

// The family of that name if it can run the problem there; else INVALID_ARGUMENT says why not.
absl::StatusOr<const Family*> FamilyFor(absl::string_view name, const Problem& problem,
                                        const DeviceInfo& device);

bool CanRun(const Problem& problem, const DeviceInfo& device);

// The families that can run the problem there, the default first.
std::vector<const Family*> FamiliesFor(const Problem& problem, const DeviceInfo& device);

// The family's suggestions as distinct valid configs, its default first.
std::vector<Config> Guesses(const Family& family, const Problem& problem, const DeviceInfo& device);

// What serves the problem when nothing is tuned. CanRun must hold.
Config DefaultConfig(const Problem& problem, const DeviceInfo& device);

// That, and then what stands in for it if it does not run.
std::vector<Config> Defaults(const Problem& problem, const DeviceInfo& device);

// Parses a config into the space's order. Parameters that it leaves out take the valid values that
// are nearest to the family's default. INVALID_ARGUMENT names the family, parameter, value or
// constraint at fault.
absl::StatusOr<Config> ResolveConfig(absl::string_view text, const Problem& problem,
                                     const DeviceInfo& device);

// Checks the config against its space and builds it. An empty problem's plan does nothing.
absl::StatusOr<std::unique_ptr<Plan>> MakePlan(const Problem& problem, const Config& config,
                                               Device& device);

}  // namespace hone

#endif  // HONE_KERNELS_CORE_CATALOG_H_
