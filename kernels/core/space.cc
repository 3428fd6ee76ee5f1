#include "kernels/core/space.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <numeric>
#include <queue>
#include <set>

#include "absl/strings/str_join.h"
#include "base/status.h"

namespace hone {
namespace {

// Where `wish` falls on the axis: at the closest number, or at the first word if it is not there.
int ClosestIndex(const Space::Axis& axis, const Value& wish) {
  const auto distance = [&](const Value& value) {
    if (wish.is_word()) return value == wish ? 0.0L : 1.0L;
    return value.is_word() ? HUGE_VALL : std::abs(1.0L * value.number - wish.number);
  };
  return static_cast<int>(std::ranges::min_element(axis.values, {}, distance) -
                          axis.values.begin());
}

// As many as a message has room for.
std::string SomeOf(absl::Span<const Value> values) {
  constexpr size_t kShown = 64;
  return absl::StrJoin(values.subspan(0, kShown), ", ",
                       [](auto* out, auto& value) { *out += value.ToString(); }) +
         (values.size() > kShown ? ", ..." : "");
}

}  // namespace

class Space::Deadline {
 public:
  explicit Deadline(double seconds) : seconds_(seconds) {}

  // It looks at the clock only now and then.
  bool Passed() {
    constexpr int kCallsALook = 128;
    if (++calls_ % kCallsALook == 0)
      passed_ = std::chrono::duration<double>(Clock::now() - start_).count() > seconds_;
    return passed_;
  }

 private:
  using Clock = std::chrono::steady_clock;

  const double seconds_;
  const Clock::time_point start_ = Clock::now();
  int64_t calls_ = 0;
  bool passed_ = false;
};

Space& Space::Parameter(std::string name, std::vector<Value> values) {
  axes_.push_back({std::move(name), std::move(values)});
  return *this;
}

Space& Space::Require(std::string reason, Predicate holds, size_t axes) {
  constraints_.insert(std::ranges::upper_bound(constraints_, axes, {}, &Constraint::axes),
                      {std::move(reason), std::move(holds), axes});
  return *this;
}

Space& Space::LimitTime(double seconds) {
  seconds_ = seconds;
  return *this;
}

Config Space::At(absl::Span<const int> indices) const {
  std::vector<Config::Setting> settings;
  settings.reserve(axes_.size());
  for (size_t i = 0; i < axes_.size(); ++i) {
    settings.push_back({axes_[i].name, axes_[i].values[indices[i]]});
  }
  return {family_, std::move(settings)};
}

bool Space::Allows(const Config& config) const {
  return std::ranges::all_of(constraints_, [&](const Constraint& c) { return c.holds(config); });
}

absl::Status Space::Check(const Config& config) const {
  const auto error = [&](const auto&... parts) {
    return InvalidArgument("config ", config.ToString(), " ", parts...);
  };
  if (config.family() != family_) return error("is not of the family ", family_);
  for (const auto& [name, value] : config.settings()) {
    if (std::ranges::count(axes_, name, &Axis::name) > 0) continue;
    return error("has the unknown parameter ", name, "; ", family_, " takes ",
                 absl::StrJoin(axes_, ", ", [](auto* out, auto& axis) { *out += axis.name; }));
  }
  for (const auto& [name, values] : axes_) {
    const Value* value = config.Find(name);
    if (value == nullptr) return error("does not set ", name);
    if (std::ranges::count(values, *value) > 0) continue;
    return error("sets ", name, " to ", value->ToString(), ", but here it takes ", SomeOf(values));
  }
  for (const Constraint& constraint : constraints_) {
    if (!constraint.holds(config)) return error("breaks the rule that ", constraint.reason);
  }
  return absl::OkStatus();
}

double Space::Combinations() const {
  double product = 1;
  for (const Axis& axis : axes_) product *= static_cast<double>(axis.values.size());
  return product;
}

bool Space::Walk(std::vector<int>& indices, Deadline deadline,
                 absl::FunctionRef<bool(const Config&)> visit) const {
  Config config = At(indices);
  auto unchecked = constraints_.begin();
  while (!deadline.Passed()) {
    const auto broken = std::find_if_not(unchecked, constraints_.end(),
                                         [&](const Constraint& c) { return c.holds(config); });
    if (broken == constraints_.end() && !visit(config)) return true;
    // An odometer: the last axis turns fastest, and those that cannot mend the fault are skipped.
    const size_t mending = broken == constraints_.end() ? axes_.size() : broken->axes;
    size_t i = axes_.size();
    do {
      if (i-- == 0) return true;
      const bool turns = i < mending && indices[i] + 1 < std::ssize(axes_[i].values);
      indices[i] = turns ? indices[i] + 1 : 0;
      config.SetAt(i, axes_[i].values[indices[i]]);
    } while (indices[i] == 0);
    unchecked = std::ranges::upper_bound(constraints_, i, {}, &Constraint::axes);
  }
  return false;
}

void Space::ForEach(const std::function<bool(const Config&)>& visit) const {
  std::vector<int> indices(axes_.size());
  Walk(indices, Deadline(5 * seconds_), visit);
}

void Space::Advance(std::optional<std::vector<int>>& indices) const {
  const std::optional<std::vector<int>> last = std::exchange(indices, std::nullopt);
  std::vector<int> at = last.value_or(std::vector<int>(axes_.size()));
  Walk(at, Deadline(30 * seconds_), [&](const Config&) {
    if (at != last) indices = at;
    return !indices;
  });
}

void Space::Draw(std::mt19937_64& random, std::vector<int>& indices, Config& config) const {
  for (size_t i = 0; i < axes_.size(); ++i) {
    indices[i] = static_cast<int>(random() % axes_[i].values.size());
    config.SetAt(i, axes_[i].values[indices[i]]);
  }
}

int64_t Space::Count(bool* estimated) const {
  int64_t count = 0;
  std::vector<int> indices(axes_.size());
  if (Walk(indices, Deadline(4 * seconds_), [&](const Config&) { return ++count; })) return count;
  if (estimated) *estimated = true;
  std::mt19937_64 random(1);
  Config config = At(indices);
  double draws = 0, valid = 0;
  for (Deadline deadline(seconds_); !deadline.Passed(); ++draws) {
    Draw(random, indices, config);
    valid += Allows(config);
  }
  return static_cast<int64_t>(std::clamp<double>(valid / draws * Combinations(), count, 1e18));
}

std::vector<Config> Space::Sample(int64_t count, std::mt19937_64& random) const {
  // Drawing blindly is quick while valid configs abound, and is given up once it has cost a
  // fraction of a listing.
  std::vector<Config> sample;
  std::set<std::vector<int>> drawn;
  std::vector<int> indices(axes_.size());
  Config config = At(indices);
  const double draws = count < Combinations() / 8 ? Combinations() / 8 : 0;
  Deadline drawing(seconds_);
  for (int64_t draw = 0; draw < draws && std::ssize(sample) < count && !drawing.Passed(); ++draw) {
    Draw(random, indices, config);
    if (Allows(config) && drawn.insert(indices).second) sample.push_back(config);
  }
  if (std::ssize(sample) >= count) return sample;

  std::vector<Config> listed;
  uint64_t seen = 0;
  std::ranges::fill(indices, 0);
  const bool is_whole = Walk(indices, Deadline(seconds_ / 2), [&](const Config& valid) {
    const uint64_t slot = random() % ++seen;
    if (std::ssize(listed) < count) {
      listed.push_back(valid);
      std::swap(listed[slot], listed.back());
    } else if (slot < listed.size()) {
      listed[slot] = valid;
    }
    return true;
  });
  if (is_whole) return listed;

  // The first valid config after a random one is not a fair draw, but is often near.
  const auto take = [&](const Config& valid) {
    if (drawn.insert(indices).second) sample.push_back(valid);
    return false;
  };
  for (int i = 0; i < 1000 && std::ssize(sample) < count; ++i) {
    Draw(random, indices, config);
    Walk(indices, Deadline(seconds_ / 2000), take);
  }
  for (const Config& valid : listed) {
    if (std::ssize(sample) < count && drawn.insert(ClosestIndices(valid)).second)
      sample.push_back(valid);
  }
  return sample;
}

std::vector<int> Space::ClosestIndices(const Config& wish) const {
  std::vector<int> indices;
  for (const Axis& axis : axes_) {
    const Value* value = wish.Find(axis.name);
    indices.push_back(value ? ClosestIndex(axis, *value) : 0);
  }
  return indices;
}

Config Space::Nearest(const Config& wish, const Config& fixed) const {
  const std::vector<Config> found = Nearby(wish, 1, fixed);
  return found.empty() ? At(ClosestIndices(wish)) : found[0];
}

std::vector<Config> Space::Nearby(const Config& wish, size_t count, const Config& fixed) const {
  // A count of configs and not a time, so that every process settles on the same default.
  const size_t most_seen = std::isinf(seconds_) ? SIZE_MAX : 200'000;
  const std::vector<int> start = ClosestIndices(wish);
  std::vector<Config> found;
  std::set<std::vector<int>> seen = {start};
  std::queue<std::vector<int>> frontier({start});
  for (Deadline deadline(2 * seconds_); !frontier.empty() && !deadline.Passed(); frontier.pop()) {
    if (Config config = At(frontier.front()); Allows(config)) found.push_back(std::move(config));
    if (found.size() == count) return found;
    for (int step : {-1, 1}) {
      for (size_t i = 0; i < axes_.size() && seen.size() < most_seen; ++i) {
        if (fixed.Find(axes_[i].name)) continue;
        std::vector<int> next = frontier.front();
        next[i] += step;
        if (next[i] < 0 || next[i] >= std::ssize(axes_[i].values)) continue;
        if (seen.insert(next).second) frontier.push(std::move(next));
      }
    }
  }
  if (!found.empty() || (frontier.empty() && seen.size() < most_seen)) return found;

  Space slice = *this;
  for (size_t i = 0; i < axes_.size(); ++i) {
    if (fixed.Find(axes_[i].name)) slice.axes_[i].values = {axes_[i].values[start[i]]};
  }
  std::mt19937_64 random(1);
  found = slice.Sample(std::max<size_t>(count, 32), random);
  std::ranges::stable_sort(found, {}, [&](const Config& config) {
    const std::vector<int> at = ClosestIndices(config);
    return std::transform_reduce(at.begin(), at.end(), start.begin(), 0, std::plus(),
                                 [](int a, int b) { return std::abs(a - b); });
  });
  found.resize(std::min(found.size(), count));
  return found;
}

}  // namespace hone
