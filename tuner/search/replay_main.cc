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
  std::vector<std::string> sources;
  int trials = 100;
  int runs = 20;
  std::string search = "model";
  uint64_t seed = 0;
  bool json = false;
};

absl::StatusOr<std::string> Read(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  if (!file) return InvalidArgument(path, ": it cannot be read");
  return std::string(std::istreambuf_iterator<char>(file), {});
}

absl::StatusOr<RecordedSpace> Load(const Flags& flags) {
  HONE_ASSIGN_OR_RETURN(const std::string text, Read(flags.file));
  absl::StatusOr<RecordedSpace> space = RecordedSpace::Parse(text);
  if (!space.ok()) return InvalidArgument(flags.file, ": ", space.status().message());
  for (const std::string& path : flags.sources) {
    HONE_ASSIGN_OR_RETURN(const std::string source, Read(path));
    const absl::Status added = space->AddSource(source);
    if (!added.ok()) return InvalidArgument(path, ": ", added.message());
  }
  return space;
}

absl::Status Replay(const Flags& flags) {
  HONE_ASSIGN_OR_RETURN(const RecordedSpace space, Load(flags));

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
  CLI::App app("Runs hone's search on recorded timings.", "hone-replay");
  app.option_defaults()->always_capture_default();
  app.add_option("SPACE.csv", flags.file, "A config a row: parameters, mean time, its deviation")
      ->required()
      ->check(CLI::ExistingFile);
  app.add_option("--from", flags.sources,
                 "The same space as recorded on another device, to learn from; may be repeated")
      ->allow_extra_args(false)
      ->default_str("")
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
  std::cerr << "hone-replay: " << status.message() << "\n";
  return 2;
}
