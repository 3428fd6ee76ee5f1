// PROBLEM on the command line: an operator, its options, and either files or shapes.

#ifndef HONE_CLIENT_CLI_STATED_PROBLEM_H_
#define HONE_CLIENT_CLI_STATED_PROBLEM_H_

#include "absl/status/statusor.h"
#include "client/cli/arguments.h"
#include "hone/v1/serving.pb.h"

namespace hone::cli {

// Reads no more of a file than its header. Whether the shapes fit is for the daemon to say.
absl::StatusOr<v1::Problem> StatedProblem(const Arguments& arguments);

// The operator and the inputs, in the problem's dtype. With no files the inputs are seeded noise.
absl::StatusOr<v1::ExecuteRequest> StatedCall(const Arguments& arguments);

}  // namespace hone::cli

#endif  // HONE_CLIENT_CLI_STATED_PROBLEM_H_
