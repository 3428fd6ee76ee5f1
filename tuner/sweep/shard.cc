#include "tuner/sweep/shard.h"

#include <algorithm>
#include <map>
#include <queue>
#include <set>
#include <string>

#include "base/status.h"

namespace hone {
namespace {

// Up to about this much work, building and repeating a kernel cost more than its size does.
constexpr double kSmallFlops = 2e10;
constexpr double kSmallBytes = 2e8;

std::string EntryOf(const SweepRow& row) {
  return absl::StrCat(row.problem.key().ToString(), " ", row.device);
}

}  // namespace

double TuningCost(const Problem& problem) {
  if (problem.empty()) return 0;
  return 1 + problem.flops() / kSmallFlops + problem.bytes_moved() / kSmallBytes;
}

absl::StatusOr<std::vector<SweepRow>> Shard(std::vector<SweepRow> rows, int64_t index,
                                            int64_t count) {
  if (count < 1 || index < 0 || index >= count) {
    return InvalidArgument("there is no shard ", index, "/", count,
                           ": in I/N, I runs from 0 to N - 1");
  }
  std::map<std::string, double> costs;
  for (const SweepRow& row : rows) {
    double& cost = costs[EntryOf(row)];
    cost = std::max(cost, TuningCost(row.problem));
  }
  std::vector<std::pair<std::string, double>> entries(costs.begin(), costs.end());
  std::ranges::stable_sort(entries, std::greater(), &std::pair<std::string, double>::second);

  // The costliest first, each to the part that has the least so far.
  using Load = std::pair<double, int64_t>;
  std::priority_queue<Load, std::vector<Load>, std::greater<>> parts;
  for (int64_t i = 0; i < std::min(count, std::ssize(entries)); ++i) parts.emplace(0, i);
  std::set<std::string> mine;
  for (const auto& [entry, cost] : entries) {
    const auto [load, part] = parts.top();
    parts.pop();
    parts.emplace(load + cost, part);
    if (part == index) mine.insert(entry);
  }
  std::erase_if(rows, [&](const SweepRow& row) { return !mine.contains(EntryOf(row)); });
  return rows;
}

}  // namespace hone
