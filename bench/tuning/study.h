// Measures how far tuning can be trusted on one device, and prints what it finds.

#ifndef HONE_BENCH_TUNING_STUDY_H_
#define HONE_BENCH_TUNING_STUDY_H_

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "server/engine/engine.h"

namespace hone::bench {

class Study {
 public:
  Study(Device& device, std::filesystem::path folder)
      : device_(device), folder_(std::move(folder)) {}

  // Whether fresh tunings agree, what rapid effort gives up, and how well the winner serves the
  // neighbours untuned.
  absl::Status Agreement(const Problem& problem, const std::vector<Problem>& neighbours);

  // What serves `count` random shapes near the tuned `problems`, against their defaults.
  absl::Status Pairs(const std::vector<Problem>& problems, int count, int seed);

  // Whether ten tunings beside that many busy loops are right, or else marked noisy.
  absl::Status Noise(const std::vector<Problem>& problems, int busy_loops);

 private:
  struct Tuning {
    TuneResult result;
    double seconds = 0;
    std::filesystem::path cache;
  };

  absl::StatusOr<std::unique_ptr<Engine>> Open(const std::filesystem::path& cache) const;

  // With an empty cache and a seed of its own. With `cold`, no program is built yet either.
  absl::StatusOr<Tuning> TuneAfresh(const Problem& problem, Effort effort, bool cold = false);

  // Times the configs anew and interleaved, since a winner's own figure is biased by its luck.
  absl::StatusOr<std::vector<double>> Race(const Problem& problem,
                                           const std::vector<std::string>& configs);

  std::string DefaultOf(const Problem& problem) const;

  Device& device_;
  const std::filesystem::path folder_;
  uint64_t count_ = 0;
};

}  // namespace hone::bench

#endif  // HONE_BENCH_TUNING_STUDY_H_
