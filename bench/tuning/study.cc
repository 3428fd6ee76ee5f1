#include "bench/tuning/study.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <random>
#include <thread>

#include "absl/strings/str_format.h"
#include "base/status.h"
#include "kernels/core/catalog.h"
#include "kernels/core/problem_text.h"
#include "tuner/clock.h"
#include "tuner/statistics.h"
#include "tuner/stopwatch.h"

namespace hone::bench {
namespace {

double Mean(const std::vector<double>& values) {
  return std::accumulate(values.begin(), values.end(), 0.0) / values.size();
}

// Each size, and the work, within `reach` times of the problem's. Half the sizes are multiples
// of 16.
absl::StatusOr<Problem> RandomNeighbour(const Problem& problem, double reach,
                                        std::mt19937_64& random) {
  ProblemOptions options = OptionsOf(problem);
  const auto stated = std::ranges::find(options, "shape", &ProblemOptions::value_type::first);
  if (stated == options.end()) return InvalidArgument("--pairs needs problems that have a --shape");
  HONE_ASSIGN_OR_RETURN(const Shape home, ParseShape(stated->second));
  for (std::uniform_real_distribution<double> power(-1, 1);;) {
    Shape shape = home;
    for (int64_t& size : shape) {
      size = std::max<int64_t>(std::llround(size * std::pow(reach, power(random))), 1);
      if (size > 64 && random() % 2) size = RoundUp(size - 8, 16);
    }
    const double work = static_cast<double>(ElementCount(shape)) / ElementCount(home);
    if (shape == home || work > reach || work < 1 / reach) continue;
    stated->second = FormatShape(shape);
    return ProblemFromOptions(options);
  }
}

}  // namespace

absl::Status Study::Agreement(const Problem& problem, const std::vector<Problem>& neighbours) {
  constexpr int kTunings = 5;
  std::vector<Tuning> tunings;  // normal and rapid alternate
  std::vector<std::string> configs;
  for (int i = 0; i < 2 * kTunings; ++i) {
    HONE_ASSIGN_OR_RETURN(tunings.emplace_back(),
                          TuneAfresh(problem, i % 2 ? Effort::kRapid : Effort::kNormal, true));
    configs.push_back(tunings.back().result.config.ToString());
  }
  configs.push_back(DefaultOf(problem));
  HONE_ASSIGN_OR_RETURN(const std::vector<double> times, Race(problem, configs));

  absl::PrintF("%s on %s; the default takes %.2f us\n", FormatProblem(problem), device_.info().name,
               times.back());
  std::vector<double> kernel_us[2];
  std::vector<double> seconds[2];
  for (int i = 0; i < 2 * kTunings; ++i) {
    absl::PrintF("  %-6s %4d trials %6.2f s %10.2f us  %s\n", i % 2 ? "rapid" : "normal",
                 tunings[i].result.trials, tunings[i].seconds, times[i], configs[i]);
    kernel_us[i % 2].push_back(times[i]);
    seconds[i % 2].push_back(tunings[i].seconds);
  }
  const auto [fastest, slowest] = std::ranges::minmax(kernel_us[0]);
  absl::PrintF("normal winners, slowest / fastest  %.3f  (aim: at most 1.05)\n", slowest / fastest);
  absl::PrintF("kernel time, rapid / normal        %.3f  (aim: at most 1.10)\n",
               Mean(kernel_us[1]) / Mean(kernel_us[0]));
  absl::PrintF("tuning time, rapid / normal        %.3f  (aim: at most 0.20)\n",
               Mean(seconds[1]) / Mean(seconds[0]));

  std::vector<double> shares;
  for (const Problem& near : neighbours) {
    HONE_ASSIGN_OR_RETURN(const auto engine, Open(tunings.front().cache));
    HONE_ASSIGN_OR_RETURN(const Served served, engine->Bench(near, {.device = device_.info().id}));
    HONE_ASSIGN_OR_RETURN(const Tuning own, TuneAfresh(near, Effort::kNormal));
    HONE_ASSIGN_OR_RETURN(const std::vector<double> pair,
                          Race(near, {own.result.config.ToString(), served.choice.config}));
    shares.push_back(pair[0] / pair[1]);
    absl::PrintF("  %s: tuned %.2f us, %s %.2f us\n", FormatProblem(near), pair[0],
                 kOriginNames[static_cast<int>(served.choice.origin)], pair[1]);
  }
  if (!shares.empty())
    absl::PrintF("speed, untuned / tuned             %.3f  (aim: at least 0.85)\n", Mean(shares));
  return absl::OkStatus();
}

absl::Status Study::Pairs(const std::vector<Problem>& problems, int count, int seed) {
  std::mt19937_64 random(seed);
  std::vector<double> logs;  // of the speed over the default's
  int borrowed = 0;
  for (size_t home = 0; home < problems.size(); ++home) {
    HONE_ASSIGN_OR_RETURN(const Tuning tuning, TuneAfresh(problems[home], Effort::kNormal));
    absl::PrintF("%s gains %.2f%s\n", FormatProblem(problems[home]),
                 tuning.result.default_us / tuning.result.kernel_us,
                 tuning.result.noisy ? ", noisy" : "");
    HONE_ASSIGN_OR_RETURN(const auto engine, Open(tuning.cache));
    const Request request = {.device = device_.info().id};
    for (int i = home; i < count; i += problems.size()) {
      // One in five is very near, as few would be by chance.
      const double reach = i / problems.size() % 5 == 4 ? 1.25 : 8;
      HONE_ASSIGN_OR_RETURN(const Problem near, RandomNeighbour(problems[home], reach, random));
      HONE_ASSIGN_OR_RETURN(const Served served, engine->Bench(near, request));
      HONE_ASSIGN_OR_RETURN(const std::vector<double> times,
                            Race(near, {served.choice.config, DefaultOf(near)}));
      logs.push_back(std::log(times[1] / times[0]));
      borrowed += served.choice.origin == Origin::kNearest;
      absl::PrintF("  %s: %s, %.3f\n", FormatProblem(near),
                   kOriginNames[static_cast<int>(served.choice.origin)], times[1] / times[0]);
    }
  }
  absl::PrintF("%d of %d borrow; speed over the default's, geometric mean %.3f, least %.3f\n",
               borrowed, count, std::exp(Mean(logs)), std::exp(std::ranges::min(logs)));
  return absl::OkStatus();
}

absl::Status Study::Noise(const std::vector<Problem>& problems, int busy_loops) {
  constexpr int kTunings = 10;
  int marked = 0, misleading = 0;
  for (int i = 0; i < kTunings; ++i) {
    const Problem& problem = problems[i % problems.size()];
    std::vector<std::jthread> loops;
    while (std::ssize(loops) < busy_loops) {
      loops.emplace_back([](const std::stop_token& stop) {
        while (!stop.stop_requested()) {
        }
      });
    }
    HONE_ASSIGN_OR_RETURN(const Tuning tuning, TuneAfresh(problem, Effort::kRapid));
    loops.clear();
    const TuneResult& stored = tuning.result;
    HONE_ASSIGN_OR_RETURN(const std::vector<double> truth,
                          Race(problem, {stored.config.ToString(), DefaultOf(problem)}));
    const double gain = stored.default_us / stored.kernel_us, true_gain = truth[1] / truth[0];
    const bool is_right =
        std::abs(stored.kernel_us / truth[0] - 1) <= 0.1 && std::abs(gain / true_gain - 1) <= 0.1;
    marked += stored.noisy;
    misleading += !stored.noisy && !is_right;
    absl::PrintF("  %s: stored %.2f us and %.2fx, truly %.2f us and %.2fx%s\n",
                 FormatProblem(problem), stored.kernel_us, gain, truth[0], true_gain,
                 stored.noisy ? ", noisy" : "");
  }
  absl::PrintF("%d of %d marked noisy; %d neither marked nor within 10%%\n", marked, kTunings,
               misleading);
  return absl::OkStatus();
}

std::string Study::DefaultOf(const Problem& problem) const {
  return DefaultConfig(problem, device_.info()).ToString();
}

absl::StatusOr<std::unique_ptr<Engine>> Study::Open(const std::filesystem::path& cache) const {
  return Engine::Open({.cache_file = cache,
                       .long_lived = false,
                       .tuner = {.device = {.program_cache = cache.parent_path() / "programs"}}});
}

absl::StatusOr<Study::Tuning> Study::TuneAfresh(const Problem& problem, Effort effort, bool cold) {
  const std::string name = absl::StrCat(++count_);
  const std::filesystem::path cache = (cold ? folder_ / name : folder_) / (name + ".db");
  HONE_ASSIGN_OR_RETURN(const auto engine, Open(cache));
  const double start = SteadySeconds();
  HONE_ASSIGN_OR_RETURN(const Tuned tuned, engine->Tune(problem, device_.info().id,
                                                        {{.effort = effort, .seed = count_}}));
  return Tuning{tuned.result, SteadySeconds() - start, cache};
}

absl::StatusOr<std::vector<double>> Study::Race(const Problem& problem,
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

}  // namespace hone::bench
