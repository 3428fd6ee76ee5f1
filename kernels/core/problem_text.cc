#include "kernels/core/problem_text.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/status.h"
#include "kernels/core/number.h"

namespace hone {
namespace {

absl::StatusOr<AttributeValue> ParseValue(const Operator& op, Attribute::Type type,
                                          absl::string_view text) {
  switch (type) {
    case Attribute::kFlag:
      if (bool flag; absl::SimpleAtob(text, &flag)) return flag;
      return InvalidArgument("'", text, "' is not true or false");
    case Attribute::kInteger:
      if (int64_t whole; absl::SimpleAtoi(text, &whole)) return whole;
      return InvalidArgument("'", text, "' is not a whole number");
    case Attribute::kReal:
      if (double real; absl::SimpleAtod(text, &real)) return real;
      return InvalidArgument("'", text, "' is not a number");
    case Attribute::kShape:
      return ParseShape(absl::AsciiStrToLower(text));
    case Attribute::kDType:
      return ParseDType(absl::AsciiStrToLower(text), op.dtypes.empty() ? DType::kF64 : DType::kI32);
    default:
      return std::string(text);
  }
}

// A spreadsheet fills a column of flags with "false", also in other operators' rows.
bool IsFlagLeftOff(absl::string_view name, absl::string_view text) {
  bool on = true;
  return absl::SimpleAtob(text, &on) && !on &&
         std::ranges::any_of(AllOperators(), [&](const Operator& op) {
           const Attribute* attribute = FindAttribute(op, name);
           return attribute && attribute->type == Attribute::kFlag;
         });
}

absl::StatusOr<ProblemSpec> SpecFromOptions(const ProblemOptions& options) {
  const auto named = std::ranges::find(options, "op", &ProblemOptions::value_type::first);
  const auto op = FindOperator(named == options.end() ? "" : absl::AsciiStrToLower(named->second));
  if (!op.ok()) return Blame("op", op.status().message());
  ProblemSpec spec(**op);
  for (const auto& option : options) {
    if (&option == &*named || option.second.empty()) continue;
    HONE_RETURN_IF_ERROR(ParseAttribute(option.first, option.second, spec));
  }
  return spec;
}

absl::StatusOr<ProblemSpec> SpecFromText(absl::string_view text) {
  ProblemOptions options = {{"op", ""}};
  bool takes_value = true;
  for (absl::string_view word : absl::StrSplit(text, ' ', absl::SkipEmpty())) {
    if (absl::ConsumePrefix(&word, "--")) {
      options.emplace_back(word, "true");
      takes_value = true;
    } else if (std::exchange(takes_value, false)) {
      options.back().second = std::string(word);
    } else if (const auto op = FindOperator(options[0].second);
               options.size() == 1 && op.ok() && !(*op)->subject.empty()) {
      options.emplace_back((*op)->subject, word);
    } else {
      return InvalidArgument("unexpected '", word, "' in a problem");
    }
  }
  return SpecFromOptions(options);
}

}  // namespace

const Attribute* FindAttribute(const Operator& op, absl::string_view name) {
  const auto found = std::ranges::find(op.attributes, name, &Attribute::name);
  return found == op.attributes.end() ? nullptr : &*found;
}

std::vector<std::string> ProblemOptionNames() {
  std::vector<std::string> names = {"op", "dtype"};
  for (const Operator& op : AllOperators()) {
    for (const Attribute& attribute : op.attributes) {
      if (std::ranges::count(names, attribute.name) > 0) continue;
      const bool is_early = &attribute < FindAttribute(op, "dtype");
      names.insert(is_early ? std::ranges::find(names, "dtype") : names.end(), attribute.name);
    }
  }
  return names;
}

absl::Status ParseAttribute(absl::string_view name, absl::string_view text, ProblemSpec& spec) {
  const Attribute* attribute = FindAttribute(spec.op(), name);
  if (!attribute && IsFlagLeftOff(name, text)) return absl::OkStatus();
  if (!attribute) return Blame(name, absl::StrCat(spec.op().name, " has no option '", name, "'"));
  if (text.empty() && (attribute->type == Attribute::kText || name == "dtype"))
    return absl::OkStatus();
  if (spec.IsSet(name)) return Blame(name, absl::StrCat(name, " is given twice"));
  absl::StatusOr<AttributeValue> value = ParseValue(spec.op(), attribute->type, text);
  if (!value.ok()) return Blame(name, absl::StrCat(name, ": ", value.status().message()));
  spec.Set(name, *std::move(value));
  return absl::OkStatus();
}

std::string FormatAttribute(const AttributeValue& value) {
  if (const auto* flag = std::get_if<bool>(&value)) return *flag ? "true" : "false";
  if (const auto* whole = std::get_if<int64_t>(&value)) return absl::StrCat(*whole);
  if (const auto* real = std::get_if<double>(&value)) return FormatNumber(*real);
  if (const auto* text = std::get_if<std::string>(&value)) return *text;
  if (const auto* shape = std::get_if<Shape>(&value)) return FormatShape(*shape);
  if (const auto* dtype = std::get_if<DType>(&value)) return std::string(NameOf(*dtype));
  return "";
}

absl::StatusOr<Problem> ProblemFromOptions(const ProblemOptions& options) {
  HONE_ASSIGN_OR_RETURN(ProblemSpec spec, SpecFromOptions(options));
  return Problem::Create(std::move(spec));
}

ProblemOptions OptionsOf(const Problem& problem) {
  const Operator& op = problem.op();
  ProblemSpec spec = problem.spec();
  if (op.abbreviate) op.abbreviate(spec);
  ProblemOptions options = {{"op", op.name}};
  for (const Attribute& attribute : op.attributes) {
    const AttributeValue& value = spec.ValueOf(attribute.name);
    if (value != attribute.default_value)
      options.emplace_back(attribute.name, FormatAttribute(value));
  }
  return options;
}

std::string FormatProblem(const Problem& problem) {
  std::string text;
  for (const auto& [name, value] : OptionsOf(problem)) {
    const bool is_bare = name == "op" || name == problem.op().subject;
    if (!is_bare) absl::StrAppend(&text, " --", name);
    if (is_bare || value != "true") absl::StrAppend(&text, text.empty() ? "" : " ", value);
  }
  return text;
}

absl::StatusOr<Problem> ParseProblem(absl::string_view text) {
  HONE_ASSIGN_OR_RETURN(ProblemSpec spec, SpecFromText(text));
  return Problem::Create(std::move(spec));
}

absl::StatusOr<Problem> ParseStoredProblem(absl::string_view text) {
  HONE_ASSIGN_OR_RETURN(ProblemSpec spec, SpecFromText(text));
  spec.stored = true;
  return Problem::Create(std::move(spec));
}

}  // namespace hone
