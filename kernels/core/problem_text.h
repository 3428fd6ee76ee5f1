// Problems as text: the options of the command line, which are also the columns of a sweep file.

#ifndef HONE_KERNELS_CORE_PROBLEM_TEXT_H_
#define HONE_KERNELS_CORE_PROBLEM_TEXT_H_

#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "kernels/core/problem.h"

namespace hone {

// Names without dashes, and their values: {{"op", NAME}, {"shape", "64x1000"}}.
using ProblemOptions = std::vector<std::pair<std::string, std::string>>;

// Every name that ProblemOptions may hold: "op", the shapes, "dtype", then the rest.
std::vector<std::string> ProblemOptionNames();

// Null if the operator has none of that name.
const Attribute* FindAttribute(const Operator& op, absl::string_view name);

// Letter case counts in attributes of text alone. A flag takes true, yes or 1 and false, no or 0.
absl::Status ParseAttribute(absl::string_view name, absl::string_view text, ProblemSpec& spec);
std::string FormatAttribute(const AttributeValue& value);

// An empty value is the default.
absl::StatusOr<Problem> ProblemFromOptions(const ProblemOptions& options);

// The options that differ from their defaults. ProblemFromOptions restores the problem exactly.
ProblemOptions OptionsOf(const Problem& problem);

// The whole problem as command-line words: "NAME --shape 64x1000 --dtype f16 --log".
std::string FormatProblem(const Problem& problem);
absl::StatusOr<Problem> ParseProblem(absl::string_view text);

// The same for a cache's text. A user's kernel whose source is not at hand has a key and no more.
absl::StatusOr<Problem> ParseStoredProblem(absl::string_view text);

}  // namespace hone

#endif  // HONE_KERNELS_CORE_PROBLEM_TEXT_H_
