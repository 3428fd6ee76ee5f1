#include "client/cli/stated_problem.h"

#include <algorithm>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "base/status.h"
#include "base/utf8.h"
#include "base/words.h"
#include "client/cli/kernel_upload.h"
#include "client/files.h"
#include "client/tensor.h"

namespace hone::cli {
namespace {

// The type of the attribute that `option` names, "file" for an optional operand, or empty.
std::string TypeOf(const std::string& option, const v1::OperatorDeclaration& op) {
  for (const auto& attribute : op.attributes()) {
    if (option == "--" + attribute.name()) return attribute.type();
  }
  for (const auto& operand : op.operands()) {
    if (operand.optional() && option == "--" + absl::AsciiStrToLower(operand.name())) return "file";
  }
  return "";
}

struct SortedWords {
  std::vector<std::string> plain;
  std::map<std::string, std::string> options;  // with their dashes
};

// Options may come before their operator, so any operator's declaration says which take a value.
absl::StatusOr<SortedWords> SortWords(const Arguments& a,
                                      const v1::ListOperatorsResponse& declared) {
  const std::string see_help = "\nSee `" + a.name + " --help`.";
  SortedWords sorted;
  const auto end = std::ranges::find(a.words, "--");
  for (auto word = a.words.begin(); word != end; ++word) {
    if (!word->starts_with('-')) {
      sorted.plain.push_back(*word);
      continue;
    }
    auto [option, value] =
        std::pair<std::string, std::string>(absl::StrSplit(*word, absl::MaxSplits('=', 1)));
    std::string type;
    for (const v1::OperatorDeclaration& op : declared.operators()) {
      const bool is_named = !sorted.plain.empty() && sorted.plain[0] == op.name();
      const std::string own = TypeOf(option, op);
      if (!own.empty() && (type.empty() || is_named)) type = own;
    }
    if (type.empty()) return InvalidArgument("unknown option '", *word, "'", see_help);
    if (option == *word && type != "flag" && ++word == end) {
      return InvalidArgument(option, " needs a value", see_help);
    }
    if (type == "flag" && (value == "on" || value == "off"))
      value = value == "on" ? "true" : "false";
    if (bool on; type == "flag" && absl::SimpleAtob(value, &on)) value = on ? "true" : "false";
    std::string& kept = sorted.options[option];
    kept = (option == "--arg" || option == "--expect") && !kept.empty() ? kept + "\n" : "";
    kept += !value.empty() ? value : type == "flag" ? "true" : *word;
  }
  if (end != a.words.end()) sorted.plain.insert(sorted.plain.end(), end + 1, a.words.end());
  return sorted;
}

absl::Status AddFile(const std::string& operand, const std::string& name, Statement& statement) {
  InputFile& file = statement.files.emplace_back(InputFile{name});
  HONE_ASSIGN_OR_RETURN(file.stream, client::OpenFile(name));
  HONE_ASSIGN_OR_RETURN(file.header, client::ReadNpyHeader(file.stream, name));
  const auto& stated = statement.problem.op().attributes();
  if (file.header.type == client::NpyType::kBfloat16 &&
      !(stated.contains("dtype") &&
        absl::StrContains(absl::AsciiStrToLower(stated.at("dtype")), "bf"))) {
    return InvalidArgument(name, " has the dtype V2, which is any two bytes; if it is bfloat16, ",
                           "as ml_dtypes saves it, give --dtype bf16");
  }
  v1::Array& array = *statement.problem.add_arrays();
  array.set_name(operand);
  array.set_label(ValidUtf8(name));
  array.set_numpy_type(std::string(client::NameOf(file.header.type)));
  array.mutable_shape()->Assign(file.header.shape.begin(), file.header.shape.end());
  return absl::OkStatus();
}

// `subjects` are the bare words after the operator.
absl::StatusOr<Statement> WithKernel(const Session& session, bool has_inputs,
                                     absl::Span<const std::string> subjects, Statement statement) {
  v1::Operator& op = *statement.problem.mutable_op();
  if (subjects.size() + op.attributes().contains("spec") != 1)
    return InvalidArgument("kernel takes one T1 file or name; data goes after --arg NAME=");
  if (!subjects.empty()) (*op.mutable_attributes())["spec"] = subjects[0];
  HONE_ASSIGN_OR_RETURN(const NamedFiles inputs, UploadKernel(session, has_inputs, op));
  for (const auto& [name, path] : inputs) HONE_RETURN_IF_ERROR(AddFile(name, path, statement));
  statement.has_fills = true;
  return statement;
}

}  // namespace

absl::StatusOr<Statement> ReadStatement(const Session& session, bool has_inputs) {
  HONE_ASSIGN_OR_RETURN(const auto declared, session.client.ListOperators());
  HONE_ASSIGN_OR_RETURN(const SortedWords words, SortWords(session.arguments, declared));
  const std::string choices = JoinWords(
      declared.operators(), [](auto& op) { return op.name(); }, " or ");
  if (words.plain.empty()) return InvalidArgument("name an operator: ", choices);
  const auto op = std::ranges::find_if(declared.operators(),
                                       [&](auto& op) { return op.name() == words.plain[0]; });
  if (op == declared.operators().end()) {
    return InvalidArgument("unknown operator '", words.plain[0], "'; choose ", choices);
  }

  Statement statement;
  statement.problem.mutable_op()->set_name(op->name());
  bool has_shape = false;
  for (const auto& [option, value] : words.options) {
    const std::string type = TypeOf(option, *op);
    if (type.empty() && (value == "false" || value.empty())) continue;  // another's, left off
    if (type.empty()) return InvalidArgument(op->name(), " has no option ", option);
    if (type == "file") continue;
    (*statement.problem.mutable_op()->mutable_attributes())[option.substr(2)] = ValidUtf8(value);
    has_shape = has_shape || type == "shape";
  }
  if (!op->subject().empty())
    return WithKernel(session, has_inputs, absl::MakeSpan(words.plain).subspan(1),
                      std::move(statement));
  const int64_t files = std::ssize(words.plain) - 1;
  const int64_t required =
      std::ranges::count_if(op->operands(), [](auto& operand) { return !operand.optional(); });
  if (files != required && (files > 0 || !has_shape)) {
    std::string way_out = files == 0 ? ", or shapes such as --" + op->attributes(0).name()
                                     : absl::StrCat(", not ", files);
    if (files > required && op->operands_size() > required) {
      way_out += "; another goes after --" + absl::AsciiStrToLower(op->operands(required).name());
    }
    return InvalidArgument(op->name(), " takes ",
                           required == 1 ? "one .npy file" : absl::StrCat(required, " .npy files"),
                           way_out);
  }
  for (int i = 0; i < op->operands_size(); ++i) {
    const std::string& name = op->operands(i).name();
    const auto named = words.options.find("--" + absl::AsciiStrToLower(name));
    if (i < files) HONE_RETURN_IF_ERROR(AddFile(name, words.plain[i + 1], statement));
    if (i >= required && named != words.options.end()) {
      HONE_RETURN_IF_ERROR(AddFile(name, named->second, statement));
    }
  }
  return statement;
}

void NoteConversions(const v1::Problem& problem, const v1::ExplainResponse& plan) {
  if (problem.op().attributes().contains("dtype")) return;
  for (const v1::Array& array : problem.arrays()) {
    const auto input = std::ranges::find(plan.inputs(), array.name(), &v1::Tensor::name);
    if (input == plan.inputs().end()) continue;
    if (array.numpy_type() == client::NameOf(client::StorageOf(input->dtype()))) continue;
    Note(array.label(), " holds ", array.numpy_type(), ", which is converted to ",
         WordOf(input->dtype()));
  }
}

}  // namespace hone::cli
