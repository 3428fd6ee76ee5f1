#include "kernels/core/space.h"

#include <algorithm>
#include <cmath>
#include <queue>
#include <set>

#include "absl/strings/str_join.h"
#include "base/status.h"

namespace hone {
namespace {

// Where `wish` falls on the axis: at the closest number, or at the first word if it is not there.
int ClosestIndex(const Space::Axis& axis, const Value& wish) {
  const auto distance = [&](const Value& value) {
    return wish.is_word() ? int64_t{value != wish} : std::abs(value.number - wish.number);
  };
  return static_cast<int>(std::ranges::min_element(axis.values, {}, distance) -
                          axis.values.begin());
}

}  // namespace

Space& Space::Parameter(std::string name, std::vector<Value> values) {
  axes_.push_back({std::move(name), std::move(values)});
  return *this;
}

Space& Space::Require(std::string reason, Predicate holds) {
  constraints_.push_back({std::move(reason), std::move(holds)});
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
    return error("sets ", name, " to ", value->ToString(), ", but here it takes ",
                 absl::StrJoin(values, ", ", [](auto* out, auto& v) { *out += v.ToString(); }));
  }
  for (const auto& [reason, holds] : constraints_) {
    if (!holds(config)) return error("breaks the rule that ", reason);
  }
  return absl::OkStatus();
}

double Space::Combinations() const {
  double product = 1;
  for (const Axis& axis : axes_) product *= static_cast<double>(axis.values.size());
  return product;
}

void Space::ForEach(const std::function<bool(const Config&)>& visit) const {
  std::vector<int> indices(axes_.size(), 0);
  Config config = At(indices);
  while (!Allows(config) || visit(config)) {
    // An odometer: the last axis turns fastest.
    for (size_t i = axes_.size();;) {
      if (i-- == 0) return;
      indices[i] = (indices[i] + 1) % static_cast<int>(axes_[i].values.size());
      config.Set(axes_[i].name, axes_[i].values[indices[i]]);
      if (indices[i] != 0) break;
    }
  }
}

int64_t Space::Count() const {
  int64_t count = 0;
  ForEach([&](const Config&) { return ++count; });
  return count;
}

std::vector<Config> Space::Sample(int64_t count, std::mt19937_64& random) const {
  // Drawing blindly is quick while valid configs abound, and is given up once it has cost a
  // fraction of a listing.
  std::vector<Config> sample;
  std::set<std::vector<int>> drawn;
  std::vector<int> indices(axes_.size());
  const double draws = count < Combinations() / 8 ? Combinations() / 8 : 0;
  for (int64_t draw = 0; draw < draws && std::ssize(sample) < count; ++draw) {
    for (size_t i = 0; i < axes_.size(); ++i) {
      indices[i] = static_cast<int>(random() % axes_[i].values.size());
    }
    Config config = At(indices);
    if (Allows(config) && drawn.insert(indices).second) sample.push_back(std::move(config));
  }
  if (std::ssize(sample) >= count) return sample;

  sample.clear();
  uint64_t seen = 0;
  ForEach([&](const Config& config) {
    const uint64_t slot = random() % ++seen;
    if (std::ssize(sample) < count) {
      sample.push_back(config);
      std::swap(sample[slot], sample.back());
    } else if (slot < sample.size()) {
      sample[slot] = config;
    }
    return true;
  });
  return sample;
}

Config Space::Nearest(const Config& wish, const Config& fixed) const {
  std::vector<int> start;
  for (const Axis& axis : axes_) {
    const Value* value = wish.Find(axis.name);
    start.push_back(value ? ClosestIndex(axis, *value) : 0);
  }
  std::set<std::vector<int>> seen = {start};
  std::queue<std::vector<int>> frontier({start});
  for (; !frontier.empty(); frontier.pop()) {
    if (Config config = At(frontier.front()); Allows(config)) return config;
    for (int step : {-1, 1}) {
      for (size_t i = 0; i < axes_.size(); ++i) {
        if (fixed.Find(axes_[i].name)) continue;
        std::vector<int> next = frontier.front();
        next[i] += step;
        if (next[i] < 0 || next[i] >= std::ssize(axes_[i].values)) continue;
        if (seen.insert(next).second) frontier.push(std::move(next));
      }
    }
  }
  return At(start);
}

}  // namespace hone
