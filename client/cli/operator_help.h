// Operators' declarations as help.

#ifndef HONE_CLIENT_CLI_OPERATOR_HELP_H_
#define HONE_CLIENT_CLI_OPERATOR_HELP_H_

#include <string>

#include "absl/strings/string_view.h"
#include "hone/v1/serving.pb.h"

namespace hone::cli {

std::string FormatOperators(const v1::ListOperatorsResponse& declared);

// `text`, with each line that holds {op} repeated for each operator of the honed beside this
// program, which need not be running. {shape} is its example shape, and {files} its operands.
std::string WithOperators(absl::string_view text, bool list_options);

}  // namespace hone::cli

#endif  // HONE_CLIENT_CLI_OPERATOR_HELP_H_
