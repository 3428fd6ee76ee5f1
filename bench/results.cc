#include "bench/results.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "kernels/matmul/quantized/quantized.h"

namespace hone::bench {
namespace {

constexpr char kFastest[] = "fastest";

template <class Predicate>
const Timing* Fastest(const std::vector<Timing>& timings, Predicate wanted) {
  const Timing* best = nullptr;
  for (const Timing& timing : timings) {
    if (!timing.fault.empty() || !wanted(timing)) continue;
    if (best == nullptr || timing.microseconds < best->microseconds) best = &timing;
  }
  return best;
}

Summary Summarise(Summary summary, const std::vector<const Row*>& rows) {
  double log_sum = 0;
  for (const Row* row : rows) {
    const Timing* hone = row->Find(summary.hone);
    const Timing* peer = summary.peer == kFastest ? row->FastestLibrary() : row->Find(summary.peer);
    if (hone == nullptr || peer == nullptr) continue;
    const double ratio = peer->microseconds / hone->microseconds;
    log_sum += std::log(ratio);
    summary.won += ratio > 1;
    summary.floor = summary.rows++ == 0 ? ratio : std::min(summary.floor, ratio);
    summary.geometric_mean = std::exp(log_sum / summary.rows);
  }
  return summary;
}

double CopySeconds(const Row& row) {
  return static_cast<double>(row.problem.bytes_moved()) / row.limits.bytes_per_second;
}

double ArithmeticSeconds(const Row& row) { return row.problem.flops() / row.limits.flops; }

}  // namespace

const Timing* Row::Find(const std::string& wanted) const {
  return Fastest(timings, [&](const Timing& timing) { return timing.name == wanted; });
}

const Timing* Row::FastestLibrary() const {
  return Fastest(timings,
                 [](const Timing& timing) { return timing.kind == Timing::Kind::kLibrary; });
}

const Timing& Row::Hone() const { return *(Find(kTuned) ? Find(kTuned) : Find(kUntuned)); }

double Row::RelativeToPlain() const {
  return Find(kPlain) ? Hone().microseconds / Find(kPlain)->microseconds : 0;
}

const char* Row::Limit() const {
  if (Find(kRead)) return kRead;
  return ArithmeticSeconds(*this) > CopySeconds(*this) ? "FMA" : "copy";
}

double Row::ShareOfLimit() const {
  if (Find(kRead)) return Find(kRead)->microseconds / Hone().microseconds;
  return std::max(ArithmeticSeconds(*this), CopySeconds(*this)) * 1e6 / Hone().microseconds;
}

std::vector<Summary> Results::Summaries() const {
  std::map<std::string, std::vector<const Row*>> groups;
  for (const Row& row : rows) {
    const std::string op(row.problem.op().name);
    if (row.problem.variant() == kQuantizedVariant) {
      groups[absl::StrCat(op, " ", QuantizedOf(row.problem).bits, "-bit")].push_back(&row);
      continue;
    }
    groups[op].push_back(&row);
    groups[absl::StrCat(op, " ", NameOf(row.problem.dtype()))].push_back(&row);
  }
  std::vector<std::string> peers = {kFastest};
  for (const auto& [name, version] : peer_versions) peers.push_back(name);

  std::vector<Summary> summaries;
  for (const auto& [group, members] : groups) {
    const std::string op(members.front()->problem.op().name);
    if (group != op && groups.contains(op) && members == groups.at(op)) continue;
    for (const char* hone : {kTuned, kUntuned}) {
      for (const std::string& peer : peers) {
        const Summary summary = Summarise({group, hone, peer}, members);
        if (summary.rows > 0) summaries.push_back(summary);
      }
    }
  }
  return summaries;
}

}  // namespace hone::bench
