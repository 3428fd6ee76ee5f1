#include "client/cli/operator_help.h"

#include <sys/wait.h>

#include <map>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "base/descriptor.h"
#include "base/spawn.h"
#include "client/cli/session.h"

namespace hone::cli {
namespace {

// In the columns of the rest of the help.
std::string HelpLine(const std::string& option, const std::string& help) {
  return absl::StrFormat("  --%-20s%s%s\n", option,
                         option.size() < 20 ? "" : "\n" + std::string(24, ' '), help);
}

std::string FilesOf(const v1::OperatorDeclaration& op) {
  if (!op.subject().empty()) return "SPEC.json";
  std::vector<std::string> files;
  for (const auto& operand : op.operands()) {
    if (!operand.optional()) files.push_back(operand.name() + ".npy");
  }
  return absl::StrJoin(files, " ");
}

v1::ListOperatorsResponse InstalledOperators() {
  v1::ListOperatorsResponse declared;
  if (int ends[2]; pipe2(ends, O_CLOEXEC) == 0) {
    const Descriptor output(ends[0]);
    pid_t pid = 0;
    const int error = Spawn({{DaemonProgram(), "--operators"}, {{STDOUT_FILENO, ends[1]}}}, pid);
    close(ends[1]);
    declared.ParseFromFileDescriptor(output.get());
    if (error == 0) waitpid(pid, nullptr, 0);
  }
  return declared;
}

}  // namespace

std::string FormatOperators(const v1::ListOperatorsResponse& declared) {
  std::map<std::string, std::string> forms = {
      {"integer", " N"}, {"real", " F"}, {"text", " TEXT"}, {"shape", " S"}, {"dtype", " TYPE"}};
  std::string text;
  for (const v1::OperatorDeclaration& op : declared.operators()) {
    absl::StrAppend(&text, text.empty() ? "" : "\n", op.name(), " [", FilesOf(op), "] gives ",
                    op.summary(), ":\n");
    for (const auto& operand : op.operands()) {
      if (!operand.optional()) continue;
      text += HelpLine(absl::AsciiStrToLower(operand.name()) + " FILE.npy", operand.help());
    }
    for (const auto& attribute : op.attributes()) {
      const std::string& form = forms[attribute.type()];
      const bool shows_default = !form.empty() && !attribute.default_value().empty();
      const std::string suffix =
          shows_default ? " (default " + attribute.default_value() + ")" : "";
      text += HelpLine(attribute.name() + form, attribute.help() + suffix);
    }
  }
  if (!declared.kernels().empty())
    absl::StrAppend(&text, "\nKernels that are served: ", absl::StrJoin(declared.kernels(), ", "),
                    "\n");
  return text;
}

std::string WithOperators(absl::string_view text, bool list_options) {
  const v1::ListOperatorsResponse declared = InstalledOperators();
  std::string help = list_options ? FormatOperators(declared) + "\n" : "";
  for (const absl::string_view line : absl::StrSplit(text, '\n')) {
    if (!absl::StrContains(line, "{op}")) {
      absl::StrAppend(&help, line, "\n");
      continue;
    }
    for (const v1::OperatorDeclaration& op : declared.operators()) {
      if (op.example_shape().empty() && absl::StrContains(line, "{shape}")) continue;
      const std::string example = absl::StrReplaceAll(
          line, {{"{op}", op.name()}, {"{shape}", op.example_shape()}, {"{files}", FilesOf(op)}});
      absl::StrAppend(&help, example, "\n");
    }
  }
  return std::string(absl::StripTrailingAsciiWhitespace(help));
}

}  // namespace hone::cli
