// How much tuning one problem gets.

#ifndef HONE_TUNER_BUDGET_H_
#define HONE_TUNER_BUDGET_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "kernels/core/family.h"

namespace hone {

enum class Effort { kRapid, kNormal, kExhaustive };

absl::string_view NameOf(Effort effort);
absl::StatusOr<Effort> ParseEffort(absl::string_view name);

// `trials` and `seconds`, if either is given, replace the limits that the effort implies.
struct Budget {
  // INVALID_ARGUMENT names a limit that is not positive, or an unknown family or search.
  absl::Status Check(const Problem* problem = nullptr) const;

  // With the limits of a user's own file, if it has any and this states none.
  Budget For(const Problem& problem, const DeviceInfo& device) const;

  // As caches store it.
  std::string ToString() const;
  static std::optional<Budget> Parse(absl::string_view text);

  // Whether a tuning that finished under this budget leaves `other` nothing to do.
  bool Covers(const Budget& other) const;

  Effort effort = Effort::kNormal;
  std::optional<int64_t> trials;
  std::optional<double> seconds;      // of work: time spent yielding to others does not count
  std::vector<std::string> families;  // empty for all
  std::string search;                 // "model", "random" or "exhaustive"; empty suits the effort
  uint64_t seed = 0;
  bool force = false;      // first forgets the problem's trials, and gives its winner no advantage
  bool is_stated = false;  // the normal effort was asked for, and is not merely the default
};

// The named families, or with no names all that can run the problem, the default first.
// INVALID_ARGUMENT if a named one cannot run it.
absl::StatusOr<std::vector<const Family*>> ChosenFamilies(const std::vector<std::string>& names,
                                                          const Problem& problem,
                                                          const DeviceInfo& device);

}  // namespace hone

#endif  // HONE_TUNER_BUDGET_H_
