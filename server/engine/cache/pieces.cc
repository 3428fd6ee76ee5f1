// Decides, from their times in models, which patterns of another runtime's nodes hone takes.

#include <cmath>
#include <map>
#include <set>

#include "base/status.h"
#include "kernels/core/problem_text.h"
#include "server/engine/cache/cache.h"
#include "server/engine/context.h"
#include "tuner/cache_keys.h"

namespace hone {
namespace {

// A pattern must gain this much on average, and at no size be slower by more than a timing's noise.
constexpr double kLeastMeanSpeedup = 1.02;
constexpr double kLeastSpeedup = 0.98;

bool Wins(const std::vector<double>& speedups) {
  double logs = 0;
  for (const double speedup : speedups) logs += std::log(speedup);
  return std::ranges::min(speedups) >= kLeastSpeedup &&
         std::exp(logs / speedups.size()) >= kLeastMeanSpeedup;
}

}  // namespace

absl::Status Cache::RecordPieces(std::vector<db::PieceTime> times) {
  const DeviceInfo& cpu = context_.devices.cpu().info();
  for (db::PieceTime& time : times) {
    HONE_ASSIGN_OR_RETURN(const Problem problem, ParseProblem(time.subject.problem));
    HONE_ASSIGN_OR_RETURN(const Config config, Config::Parse(time.config));
    time.subject = SubjectOf(problem, cpu);
    time.stamp = StampOf(problem, config, cpu);
  }
  return db::RecordPieceTimes(*context_.store, times);
}

absl::StatusOr<std::vector<TimedPiece>> Cache::Pieces() {
  HONE_ASSIGN_OR_RETURN(std::vector<db::PieceTime> times, db::ListPieceTimes(*context_.store));
  const DeviceInfo& cpu = context_.devices.cpu().info();
  const auto group = [](const db::PieceTime& t) {
    return std::tuple(t.subject.key.model, t.runtime, t.pattern);
  };
  std::vector<TimedPiece> pieces;
  std::map<decltype(group({})), std::vector<double>> speedups;
  std::set<std::pair<decltype(group({})), std::string>> counted;
  for (db::PieceTime& time : times) {
    const absl::StatusOr<Problem> problem = ParseProblem(time.subject.problem);
    if (!problem.ok() || !CurrentOn(cpu, *problem)(time.config, time.stamp)) continue;
    // Of several runs that have a problem, the latest counts.
    if (counted.emplace(group(time), time.subject.key.Id()).second)
      speedups[group(time)].push_back(time.rival_us / time.own_us);
    const bool is_here = time.subject.key.model == cpu.Model();
    pieces.push_back({std::move(time), *problem, is_here});
  }
  for (TimedPiece& piece : pieces) piece.is_taken = Wins(speedups[group(piece.time)]);
  return pieces;
}

}  // namespace hone
