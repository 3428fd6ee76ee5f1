// hone-replay: runs the tuner's search on a recorded space.

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cstdint>
#include <fstream>
#include <iostream>
#include <iterator>
#include <string>
#include <vector>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/status.h"
#include "tuner/search/replay.h"

namespace hone {
namespace {

struct Flags {
  std::string file;
  int trials = 100;
  int runs = 20;
  std::string search = "model";
  uint64_t seed = 0;
  bool json = false;
};

absl::Status Replay(const Flags& flags) {
  std::ifstream file(flags.file, std::ios::binary);
  if (!file) return InvalidArgument("it cannot be read");
  const std::string text(std::istreambuf_iterator<char>(file), {});
  HONE_ASSIGN_OR_RETURN(const RecordedSpace space, RecordedSpace::Parse(text));

  std::vector<std::string> visited;
  double mean = 0;
  double worst = 1;
  double mean_choice_ms = 0;
  double slowest_choice_ms = 0;
  for (int i = 0; i < flags.runs; ++i) {
    HONE_ASSIGN_OR_RETURN(const auto run, space.Replay(flags.search, flags.trials, flags.seed + i));
    visited.push_back("[" + absl::StrJoin(run.visited, ",") + "]");
    mean += run.fraction_of_best / flags.runs;
    worst = std::min(worst, run.fraction_of_best);
    mean_choice_ms += 1e3 * run.choosing_seconds / run.visited.size() / flags.runs;
    slowest_choice_ms = std::max(slowest_choice_ms, 1e3 * run.slowest_choice_seconds);
  }

  if (flags.json) {
    absl::PrintF(R"({"search":"%s","trials":%d,"runs":%d,"seed":%d,"fraction_of_best":%.12g,)"
                 R"("worst_fraction_of_best":%.12g,"mean_choice_ms":%.3f,"slowest_choice_ms":%.3f,)"
                 "\"visited\":[%s]}\n",
                 flags.search, flags.trials, flags.runs, flags.seed, mean, worst, mean_choice_ms,
                 slowest_choice_ms, absl::StrJoin(visited, ","));
  } else {
    absl::PrintF(
        "fraction of the best speed  %.4f (worst of %d runs %.4f)\n"
        "choosing a trial            %.2f ms (slowest %.2f ms)\n",
        mean, flags.runs, worst, mean_choice_ms, slowest_choice_ms);
  }
  return absl::OkStatus();
}

}  // namespace
}  // namespace hone

int main(int argc, char** argv) {
  hone::Flags flags;
  CLI::App app("Runs hone's search, with no prior knowledge, on recorded timings.", "hone-replay");
  app.option_defaults()->always_capture_default();
  app.add_option("SPACE.csv", flags.file, "A config a row: parameters, mean time, its deviation")
      ->required()
      ->check(CLI::ExistingFile);
  app.add_option("--trials", flags.trials, "Trials in each run")->check(CLI::Range(1, 10'000'000));
  app.add_option("--runs", flags.runs, "Runs to average")->check(CLI::Range(1, 1'000'000));
  app.add_option("--search", flags.search, "model, random or exhaustive")
      ->check([](const std::string& name) {
        return std::string(hone::MakeSearch(name, {}, 0).status().message());
      });
  app.add_option("--seed", flags.seed, "The first run's seed; each next run adds 1");
  app.add_flag("--json", flags.json, "Print one JSON object, with the rows that each run tried");
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  const absl::Status status = hone::Replay(flags);
  if (status.ok()) return 0;
  std::cerr << "hone-replay: " << flags.file << ": " << status.message() << "\n";
  return 2;
}
