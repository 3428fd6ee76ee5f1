#include "kernels/backends/cpu/cpu_family.h"

#include <algorithm>
#include <bit>
#include <set>

#include "absl/strings/str_cat.h"

namespace hone::cpu {
namespace {

// A rough time on one core. A thread should get a few times what it costs to hand work to it.
double Microseconds(const Problem& problem) {
  return std::max({problem.flops() / 1e5, problem.exponentials() / 4e3,
                   static_cast<double>(problem.bytes_moved()) / 5e4});
}

}  // namespace

std::vector<Value> IsaChoices(const DeviceInfo& device, bool dot_products) {
  std::vector<Value> choices;
  for (const std::string& name : device.isas) {
    if (dot_products || IsaNamed(name) != Isa::kAvx3Bf16) choices.emplace_back(name);
  }
  return choices;
}

std::vector<Value> ThreadChoices(const Problem& problem, const DeviceInfo& device) {
  const int all = device.compute_units;
  const int usual = DefaultThreads(problem, device);
  // Half of all threads is often one a core.
  const std::set<int> counts = {1, std::max(1, usual / 2), usual, std::min(all, 2 * usual), all};
  return {counts.begin(), counts.end()};
}

int DefaultThreads(const Problem& problem, const DeviceInfo& device) {
  const double useful = std::max(1.0, Microseconds(problem) / 2);
  if (useful >= device.compute_units) return device.compute_units;
  return static_cast<int>(std::bit_floor(static_cast<unsigned>(useful)));
}

void AddBlockSize(Space& space, const std::string& name, const std::vector<int64_t>& sizes,
                  int64_t extent) {
  const int64_t enough = *std::lower_bound(sizes.begin(), sizes.end() - 1, extent);
  space.Parameter(name, {sizes.begin(), sizes.end()})
      .Require(absl::StrCat(name, " is at most ", enough, ", which covers this problem"),
               [name, enough](const Config& c) { return c[name] <= enough; });
}

int64_t SizeUpTo(const std::vector<int64_t>& sizes, int64_t wish) {
  return *(std::upper_bound(sizes.begin() + 1, sizes.end(), wish) - 1);
}

}  // namespace hone::cpu
