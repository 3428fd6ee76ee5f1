// Times hone's configs and its peers on one problem, turn and turn about.

#ifndef HONE_BENCH_RACE_H_
#define HONE_BENCH_RACE_H_

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "bench/peer.h"
#include "bench/results.h"
#include "kernels/core/config.h"

namespace hone::bench {

struct Entrant {
  std::string name;
  Config config;
  const Problem* other = nullptr;  // if set, it runs this problem instead, as a yardstick
};

// Gives each one's median over `rounds`, after checking its result. A peer that fails or is wrong
// gets a fault, and one that lacks the problem's form is left out; a fault of hone's is an error.
// The problem is not empty.
absl::StatusOr<std::vector<Timing>> Race(const Problem& problem, Device& device,
                                         absl::Span<const Entrant> entrants,
                                         absl::Span<const std::unique_ptr<Peer>> peers, int rounds);

}  // namespace hone::bench

#endif  // HONE_BENCH_RACE_H_
