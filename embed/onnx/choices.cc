#include "embed/onnx/choices.h"

#include <fstream>

#include "absl/strings/str_split.h"
#include "base/status.h"
#include "kernels/core/problem_text.h"
#include "kernels/discovery.h"
#include "server/engine/engine.h"

namespace hone::onnx {
namespace {

// A pattern that is left has no sizes.
using SizesByPattern = std::map<std::string, std::vector<TunedSize>>;

absl::StatusOr<SizesByPattern> FromTrial(const std::string& path) {
  std::ifstream file(path);
  if (!file) return InvalidArgument("cannot read the trial's file, ", path);
  SizesByPattern sizes;
  for (std::string line; std::getline(file, line);) {
    const std::vector<std::string> cells = absl::StrSplit(line, '\t');
    if (cells.size() != 3) return InvalidArgument(path, " has a line without three cells");
    HONE_ASSIGN_OR_RETURN(const Problem problem, ParseProblem(cells[1]));
    HONE_ASSIGN_OR_RETURN(const Config config, Config::Parse(cells[2]));
    sizes[cells[0]].push_back({problem, config});
  }
  return sizes;
}

absl::StatusOr<SizesByPattern> FromCache(EngineOptions options, const std::string& runtime) {
  SizesByPattern sizes;
  UseUserFolder(options);
  if (std::error_code error; !std::filesystem::exists(options.cache_file, error)) return sizes;
  HONE_ASSIGN_OR_RETURN(const std::unique_ptr<Engine> engine, Engine::Open(std::move(options)));
  HONE_ASSIGN_OR_RETURN(const std::vector<TimedPiece> pieces, engine->cache().Pieces());
  for (const TimedPiece& piece : pieces) {
    if (!piece.is_here || piece.time.runtime != runtime) continue;
    HONE_ASSIGN_OR_RETURN(const Config config, Config::Parse(piece.time.config));
    std::vector<TunedSize>& of_pattern = sizes[piece.time.pattern];
    if (piece.is_taken) of_pattern.push_back({piece.problem, config});
  }
  return sizes;
}

}  // namespace

absl::StatusOr<Choices> Choices::Read(const Settings& settings) {
  EngineOptions options = {.cache_file = settings.cache, .read_only = true, .long_lived = false};
  options.tuner.device = {.opencl = false, .cuda = false, .cpu_threads = settings.threads};
  HONE_ASSIGN_OR_RETURN(std::shared_ptr<Device> cpu, OpenDevice("cpu", options.tuner.device));
  Choices choices = {.device = cpu, .takes_all = settings.trial == "all"};
  SizesByPattern sizes;
  if (settings.trial.empty()) {
    absl::StatusOr<SizesByPattern> read = FromCache(std::move(options), settings.runtime);
    choices.cache_fault = std::string(read.status().message());
    sizes = std::move(read).value_or(sizes);
  } else if (!choices.takes_all) {
    HONE_ASSIGN_OR_RETURN(sizes, FromTrial(settings.trial));
  }
  for (auto& [pattern, tuned] : sizes)
    choices.planners[pattern] = tuned.empty() ? nullptr : std::make_shared<Planner>(cpu, tuned);
  return choices;
}

}  // namespace hone::onnx
