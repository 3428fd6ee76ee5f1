// Problems as text: the options of the command line, which are also the columns of a sweep file.

#ifndef HONE_KERNELS_CORE_PROBLEM_TEXT_H_
#define HONE_KERNELS_CORE_PROBLEM_TEXT_H_

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "kernels/core/problem.h"

namespace hone {

// Names without dashes, and their values: {{"op", "softmax"}, {"shape", "64x1000"}}.
using ProblemOptions = std::vector<std::pair<std::string, std::string>>;

// Every name that ProblemOptions may hold, "op" first.
std::vector<std::string> ProblemOptionNames();

// An empty value is the default. Letter case is ignored in values; a flag takes true, yes or 1
// and false, no or 0.
absl::StatusOr<Problem> ProblemFromOptions(const ProblemOptions& options);

// The option whose value caused an error of ProblemFromOptions, if one alone did.
std::optional<std::string> OptionAtFault(const absl::Status& status);

// The options that differ from their defaults. ProblemFromOptions restores the problem exactly.
ProblemOptions OptionsOf(const Problem& problem);

// The whole problem as command-line words: "softmax --shape 64x1000 --dtype f16 --log".
std::string FormatProblem(const Problem& problem);
absl::StatusOr<Problem> ParseProblem(absl::string_view text);

// Bytes that differ whenever FormatProblem's words do, and are far quicker to make. Not for
// storing.
std::string IdentityOf(const Problem& problem);

}  // namespace hone

#endif  // HONE_KERNELS_CORE_PROBLEM_TEXT_H_
