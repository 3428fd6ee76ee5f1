// The input is a T1 file, then after a form feed its source, which may include itself. It is also
// tried as one expression.

#include "absl/strings/str_split.h"
#include "base/utf8.h"
#include "kernels/core/catalog.h"
#include "kernels/core/problem_text.h"
#include "kernels/custom/library.h"
#include "kernels/custom/user_family.h"
#include "tests/fuzz/property.h"

namespace hone::fuzz {
namespace {

void CheckProblem(const Problem& problem) {
  const Problem again = Must(ParseProblem(FormatProblem(problem)), "a problem's text reads back");
  Require(again.identity() == problem.identity(), "it is then the same problem");
  const auto& family = static_cast<const custom::UserFamily&>(*problem.families()[0].family);
  const DeviceInfo device = {.backend = family.instance().kernel->backend, .max_work_group = 1024};
  // A large space spends its whole limit on time.
  if (family.SpaceFor(problem, device).Combinations() > 1000 || !CanRun(problem, device)) return;
  for (const Config& config : Defaults(problem, device)) {
    const Config read =
        Must(ResolveConfig(config.ToString(), problem, device), "a default is valid");
    Require(read == config, "a config's text reads back", config.ToString());
    const size_t lines = std::ranges::count(custom::MacrosOf(config), '\n');
    Require(lines == config.settings().size(), "a value stays on its line", config.ToString());
    family.RecipeFor(config).IgnoreError();
  }
}

void CheckT1(absl::string_view text) {
  if (const auto expression = custom::Expression::Parse(text, {"a"}); expression.ok())
    expression->Evaluate([](size_t) { return custom::Object(3); }).IgnoreError();

  const std::pair<std::string, std::string> parts = absl::StrSplit(text, '\f');
  const absl::StatusOr<std::string> id = custom::KeepSent(
      {"/k/k.json", "/k/k.cl", {{"/k/k.json", parts.first}, {"/k/k.cl", parts.second}}}, {});
  const absl::StatusOr<Problem> problem =
      id.ok() ? ParseProblem("kernel k --source " + *id) : id.status();
  if (problem.ok()) return CheckProblem(*problem);
  const absl::string_view message = problem.status().message();
  Require(ValidUtf8(message) == message, "an error is UTF-8", message);
  RequireRefusal(problem.status(), "k");
}

}  // namespace
}  // namespace hone::fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  hone::fuzz::CheckT1(hone::fuzz::TextOf(data, size));
  return 0;
}
