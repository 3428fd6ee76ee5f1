// Measures how far tuning can be trusted on one device: whether fresh tunings agree, what rapid
// effort gives up, and how well the winner serves nearby shapes untuned.

#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <iostream>
#include <map>
#include <memory>
#include <numeric>
#include <string>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_format.h"
#include "base/status.h"
#include "kernels/core/catalog.h"
#include "kernels/core/problem_text.h"
#include "server/engine/engine.h"
#include "tuner/clock.h"
#include "tuner/statistics.h"
#include "tuner/stopwatch.h"

namespace hone::bench {
namespace {

constexpr int kTunings = 5;

struct Tuning {
  std::string config;
  int64_t trials = 0;
  double seconds = 0;
  std::filesystem::path cache;
};

double Mean(const std::vector<double>& values) {
  return std::accumulate(values.begin(), values.end(), 0.0) / values.size();
}

class Study {
 public:
  Study(Device& device, std::filesystem::path folder)
      : device_(device), folder_(std::move(folder)) {}

  absl::Status Run(const Problem& problem, const std::vector<Problem>& neighbours) {
    std::vector<Tuning> tunings;  // normal and rapid alternate
    std::vector<std::string> configs;
    for (int i = 0; i < 2 * kTunings; ++i) {
      HONE_ASSIGN_OR_RETURN(tunings.emplace_back(),
                            TuneAfresh(problem, i % 2 ? Effort::kRapid : Effort::kNormal));
      configs.push_back(tunings.back().config);
    }
    configs.push_back(DefaultConfig(problem, device_.info()).ToString());
    HONE_ASSIGN_OR_RETURN(const std::vector<double> times, Race(problem, configs));

    absl::PrintF("%s on %s; the default takes %.2f us\n", FormatProblem(problem),
                 device_.info().name, times.back());
    std::vector<double> kernel_us[2];
    std::vector<double> seconds[2];
    for (int i = 0; i < 2 * kTunings; ++i) {
      absl::PrintF("  %-6s %4d trials %6.2f s %10.2f us  %s\n", i % 2 ? "rapid" : "normal",
                   tunings[i].trials, tunings[i].seconds, times[i], configs[i]);
      kernel_us[i % 2].push_back(times[i]);
      seconds[i % 2].push_back(tunings[i].seconds);
    }
    const auto [fastest, slowest] = std::ranges::minmax(kernel_us[0]);
    absl::PrintF("normal winners, slowest / fastest  %.3f  (aim: at most 1.05)\n",
                 slowest / fastest);
    absl::PrintF("kernel time, rapid / normal        %.3f  (aim: at most 1.10)\n",
                 Mean(kernel_us[1]) / Mean(kernel_us[0]));
    absl::PrintF("tuning time, rapid / normal        %.3f  (aim: at most 0.20)\n",
                 Mean(seconds[1]) / Mean(seconds[0]));
    return neighbours.empty() ? absl::OkStatus() : Borrow(tunings.front().cache, neighbours);
  }

 private:
  absl::Status Borrow(const std::filesystem::path& cache, const std::vector<Problem>& neighbours) {
    std::vector<double> shares;
    for (const Problem& problem : neighbours) {
      HONE_ASSIGN_OR_RETURN(const auto engine, Open(cache));
      HONE_ASSIGN_OR_RETURN(const Choice choice,
                            engine->Explain(problem, {.device = device_.info().id}));
      HONE_ASSIGN_OR_RETURN(const Tuning own, TuneAfresh(problem, Effort::kNormal));
      HONE_ASSIGN_OR_RETURN(const std::vector<double> times,
                            Race(problem, {own.config, choice.config}));
      shares.push_back(times[0] / times[1]);
      absl::PrintF("  %s: tuned %.2f us, %s %.2f us\n", FormatProblem(problem), times[0],
                   choice.origin == Origin::kNearest ? "nearest" : "default", times[1]);
    }
    absl::PrintF("speed, nearest shape's / tuned     %.3f  (aim: at least 0.85)\n", Mean(shares));
    return absl::OkStatus();
  }

  absl::StatusOr<std::unique_ptr<Engine>> Open(const std::filesystem::path& cache) const {
    return Engine::Open({.cache_file = cache,
                         .long_lived = false,
                         .tuner = {.device = {.program_cache = cache.parent_path() / "programs"}}});
  }

  // With an empty cache, no built programs and a seed of its own.
  absl::StatusOr<Tuning> TuneAfresh(const Problem& problem, Effort effort) {
    const std::filesystem::path cache = folder_ / absl::StrCat(++count_) / "cache.db";
    HONE_ASSIGN_OR_RETURN(const auto engine, Open(cache));
    const double start = SteadySeconds();
    HONE_ASSIGN_OR_RETURN(const Tuned tuned, engine->Tune(problem, device_.info().id,
                                                          {{.effort = effort, .seed = count_}}));
    return Tuning{tuned.result.config.ToString(), tuned.result.trials, SteadySeconds() - start,
                  cache};
  }

  // Times the configs anew and interleaved, since a winner's own figure is biased by its luck.
  absl::StatusOr<std::vector<double>> Race(const Problem& problem,
                                           const std::vector<std::string>& configs) {
    constexpr int kRounds = 31;
    constexpr double kSampleUs = 3000;
    HONE_ASSIGN_OR_RETURN(const auto stopwatch, Stopwatch::Create(problem, device_));
    std::map<std::string, std::unique_ptr<Plan>> plans;
    for (const std::string& text : configs) {
      HONE_ASSIGN_OR_RETURN(const Config config, Config::Parse(text));
      HONE_ASSIGN_OR_RETURN(plans[text], MakePlan(problem, config, device_));
    }
    std::map<std::string, std::vector<double>> samples;
    for (int round = 0; round < kRounds; ++round) {
      for (const auto& [text, plan] : plans) {
        std::vector<double>& times = samples[text];
        const double calls = times.empty() ? 1 : std::clamp(kSampleUs / times.back(), 1.0, 1000.0);
        HONE_RETURN_IF_ERROR(stopwatch->Use(*plan));
        HONE_ASSIGN_OR_RETURN(times.emplace_back(), stopwatch->Time(static_cast<int64_t>(calls)));
      }
    }
    std::vector<double> medians;
    for (const std::string& text : configs) medians.push_back(Median(samples[text]));
    return medians;
  }

  Device& device_;
  const std::filesystem::path folder_;
  uint64_t count_ = 0;
};

absl::Status Main(const std::vector<std::string>& words) {
  if (words.size() < 2) {
    return InvalidArgument(
        "usage: hone-bench-tuning DEVICE PROBLEM [NEARBY_PROBLEM...], as in\n"
        "  hone-bench-tuning cpu 'matmul --shape 256x256x256' 'matmul --shape 200x320x256'");
  }
  HONE_ASSIGN_OR_RETURN(const auto device, OpenDevice(words[0], {}));
  HONE_ASSIGN_OR_RETURN(const Problem problem, ParseProblem(words[1]));
  std::vector<Problem> neighbours;
  for (size_t i = 2; i < words.size(); ++i) {
    HONE_ASSIGN_OR_RETURN(Problem neighbour, ParseProblem(words[i]));
    neighbours.push_back(std::move(neighbour));
  }
  const auto folder =
      std::filesystem::temp_directory_path() / absl::StrCat("hone-tuning-", getpid());
  const absl::Cleanup remove = [&] { std::filesystem::remove_all(folder); };
  return Study(*device, folder).Run(problem, neighbours);
}

}  // namespace
}  // namespace hone::bench

int main(int argc, char** argv) {
  const absl::Status status = hone::bench::Main({argv + 1, argv + argc});
  if (!status.ok()) std::cerr << status.message() << "\n";
  return status.ok() ? 0 : 1;
}
