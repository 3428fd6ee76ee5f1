// The input is a config on its first line, and a problem for it on the second.

#include <algorithm>

#include "absl/strings/str_split.h"
#include "kernels/backends/gpu/recipe.h"
#include "kernels/core/catalog.h"
#include "kernels/core/problem_text.h"
#include "kernels/discovery.h"
#include "tests/fuzz/property.h"

namespace hone::fuzz {
namespace {

// This CPU, and a GPU that has every feature.
const std::vector<DeviceInfo>& Devices() {
  static const std::vector<DeviceInfo> devices = {
      Must(OpenDevice("cpu", {}), "there is a CPU")->info(),
      {.id = "opencl:0",
       .backend = Backend::kOpenCl,
       .is_gpu = true,
       .compute_units = 132,
       .max_work_group = 1024,
       .local_memory_bytes = 226 << 10,
       .features = {gpu::kPtx, gpu::kMma, gpu::kWgmma}}};
  return devices;
}

void CheckResolution(absl::string_view text, const Config& given, const Problem& problem,
                     const DeviceInfo& device) {
  const absl::StatusOr<Config> config = ResolveConfig(text, problem, device);
  if (!config.ok()) return RequireRefusal(config.status(), "");
  const Family& family = *FindFamily(problem.op(), config->family());
  Require(family.SpaceFor(problem, device).Check(*config).ok(), "a resolved config is valid");
  for (const Config::Setting& setting : given.settings()) {
    Require(std::ranges::count(config->settings(), setting) == 1, "each given setting is kept");
  }
  Require(Must(ResolveConfig(config->ToString(), problem, device), "it resolves again") == *config,
          "a whole config resolves to itself");
  if (device.backend == Backend::kOpenCl && !problem.empty()) {
    Must(family.Emit(problem, *config, device), "a valid config has a source");
  }
}

void CheckConfig(absl::string_view input) {
  const std::pair<absl::string_view, absl::string_view> lines = absl::StrSplit(input, '\n');
  const absl::StatusOr<Config> given = Config::Parse(lines.first);
  if (!given.ok()) return RequireRefusal(given.status(), "");
  Require(Must(Config::Parse(given->ToString()), "a config's own text parses") == *given,
          "writing and parsing a config change nothing");

  const absl::StatusOr<Problem> problem = ParseProblem(lines.second);
  if (!problem.ok()) return RequireRefusal(problem.status(), "");
  const std::string words = FormatProblem(*problem);
  const Problem again = Must(ParseProblem(words), "a problem's own text parses");
  Require(FormatProblem(again) == words && again.key() == problem->key() &&
              again.outputs()[0].shape == problem->outputs()[0].shape,
          "writing and parsing a problem change nothing", words);

  for (const DeviceInfo& device : Devices()) CheckResolution(lines.first, *given, *problem, device);
}

}  // namespace
}  // namespace hone::fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  hone::fuzz::CheckConfig(hone::fuzz::TextOf(data, size));
  return 0;
}
