#include "server/engine/cache/import_checks.h"

#include "base/status.h"
#include "kernels/core/config.h"
#include "kernels/core/problem_text.h"

namespace hone {

db::ImportChecks ImportChecksOfThisBuild() {
  const auto check_subject = [](const db::Subject& subject) -> absl::Status {
    HONE_ASSIGN_OR_RETURN(const Problem problem, ParseStoredProblem(subject.problem));
    if (problem.key() == ProblemKey{subject.key.kind, subject.key.sizes}) return absl::OkStatus();
    return InvalidArgument("its kind and sizes are not those of its problem, ",
                           problem.key().ToString());
  };
  return {check_subject, [](absl::string_view config) { return Config::Parse(config).status(); }};
}

}  // namespace hone
