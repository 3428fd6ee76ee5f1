// The configs that a family offers for one problem on one device, as data.

#ifndef HONE_KERNELS_CORE_SPACE_H_
#define HONE_KERNELS_CORE_SPACE_H_

#include <cmath>
#include <cstdint>
#include <functional>
#include <optional>
#include <random>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/types/span.h"
#include "kernels/core/config.h"

namespace hone {

class Space {
 public:
  struct Axis {
    std::string name;
    std::vector<Value> values;  // numbers ascend
  };
  using Predicate = std::function<bool(const Config&)>;

  explicit Space(absl::string_view family) : family_(family) {}

  Space& Parameter(std::string name, std::vector<Value> values);
  // `reason` completes "this config breaks the rule that …". `holds` must own what it captures.
  // If it looks at the first few `axes` alone, a listing can skip many configs at once.
  Space& Require(std::string reason, Predicate holds, size_t axes = SIZE_MAX);

  // For a space that may be too large to list. Counting, sampling and looking for the nearest
  // configs then take a few times this long at most, and settle for less than is promised below.
  Space& LimitTime(double seconds);

  const std::string& family() const { return family_; }
  const std::vector<Axis>& axes() const { return axes_; }

  // The config that takes value indices[i] of each axis i. It may break a constraint.
  Config At(absl::Span<const int> indices) const;

  // Whether a config made by At meets every constraint.
  bool Allows(const Config& config) const;

  // For any config: names the unknown or missing parameter, the value or the broken constraint.
  absl::Status Check(const Config& config) const;

  // The number of combinations, valid or not.
  double Combinations() const;

  // Visits valid configs in a fixed order until `visit` returns false.
  void ForEach(const std::function<bool(const Config&)>& visit) const;

  // Moves `indices` to the next valid config in that order, or to the first if they are nothing.
  // They become nothing after the last.
  void Advance(std::optional<std::vector<int>>& indices) const;

  // Sets `estimated` if the time ran out.
  int64_t Count(bool* estimated = nullptr) const;

  // Distinct valid configs, drawn uniformly. Fewer than `count` only if the space has fewer.
  std::vector<Config> Sample(int64_t count, std::mt19937_64& random) const;

  // The valid config that is the fewest steps from `wish`, along the axes that `fixed` does not
  // set. If there is none, the config closest to `wish`, which is then not valid. A parameter that
  // `wish` leaves out starts at its first value.
  Config Nearest(const Config& wish, const Config& fixed = {}) const;

  // The `count` nearest valid configs, in order.
  std::vector<Config> Nearby(const Config& wish, size_t count, const Config& fixed = {}) const;

 private:
  struct Constraint {
    std::string reason;
    Predicate holds;
    size_t axes;
  };
  class Deadline;

  std::vector<int> ClosestIndices(const Config& wish) const;
  void Draw(std::mt19937_64& random, std::vector<int>& indices, Config& config) const;

  // ForEach from `indices` on, which follow it. False if the deadline ends it.
  bool Walk(std::vector<int>& indices, Deadline deadline,
            absl::FunctionRef<bool(const Config&)> visit) const;

  std::string family_;
  std::vector<Axis> axes_;
  std::vector<Constraint> constraints_;  // those on the fewest axes first
  double seconds_ = HUGE_VAL;
};

}  // namespace hone

#endif  // HONE_KERNELS_CORE_SPACE_H_
