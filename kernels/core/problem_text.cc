#include "kernels/core/problem_text.h"

#include <algorithm>
#include <concepts>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/cord.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/status_macros.h"
#include "kernels/core/number.h"

namespace hone {
namespace {

constexpr absl::string_view kOptionPayload = "hone/option";

absl::Status Blame(absl::string_view option, absl::string_view message) {
  absl::Status status = absl::InvalidArgumentError(message);
  status.SetPayload(kOptionPayload, absl::Cord(option));
  return status;
}

// Calls visit(name, field) for each option that is one field of the spec.
template <std::derived_from<SoftmaxSpec> Spec, typename Visit>
void VisitOptions(Spec& spec, Visit visit) {
  visit("axis", spec.axis);
  visit("beta", spec.beta);
  visit("log", spec.log);
  visit("scale", spec.scale);
  visit("zero-point", spec.zero_point);
  visit("frac-bits", spec.frac_bits);
}

template <std::derived_from<MatmulSpec> Spec, typename Visit>
void VisitOptions(Spec& spec, Visit visit) {
  visit("bias-shape", spec.bias_shape);
  visit("alpha", spec.alpha);
  visit("beta", spec.beta);
  visit("transpose-a", spec.transpose_a);
  visit("transpose-b", spec.transpose_b);
  visit("activation", spec.activation);
  visit("input-3d", spec.input_3d);
  visit("output-depth", spec.output_depth);
  visit("tf32", spec.tf32);
  visit("constant-b", spec.constant_b);
}

absl::Status Expect(bool parsed, absl::string_view text, absl::string_view what) {
  return parsed ? absl::OkStatus()
                : absl::InvalidArgumentError(absl::StrCat("'", text, "' is not ", what));
}
absl::Status ReadValue(absl::string_view text, int64_t& value) {
  return Expect(absl::SimpleAtoi(text, &value), text, "a whole number");
}
absl::Status ReadValue(absl::string_view text, double& value) {
  return Expect(absl::SimpleAtod(text, &value), text, "a number");
}
absl::Status ReadValue(absl::string_view text, bool& value) {
  return Expect(absl::SimpleAtob(text, &value), text, "true or false");
}
absl::Status ReadValue(absl::string_view text, Shape& value) {
  HONE_ASSIGN_OR_RETURN(value, ParseShape(text));
  return absl::OkStatus();
}
absl::Status ReadValue(absl::string_view text, DType& value) {
  HONE_ASSIGN_OR_RETURN(value, ParseDType(text));
  return absl::OkStatus();
}
absl::Status ReadValue(absl::string_view text, Activation& value) {
  HONE_ASSIGN_OR_RETURN(value, Activation::Parse(text));
  return absl::OkStatus();
}
template <typename T>
absl::Status ReadValue(absl::string_view text, std::optional<T>& value) {
  return ReadValue(text, value.emplace());
}

std::string ValueText(int64_t value) { return absl::StrCat(value); }
std::string ValueText(double value) { return FormatNumber(value); }
std::string ValueText(bool value) { return value ? "true" : "false"; }
std::string ValueText(const Shape& value) { return FormatShape(value); }
std::string ValueText(const Activation& value) { return value.ToString(); }
template <typename T>
std::string ValueText(const std::optional<T>& value) {
  return value ? ValueText(*value) : "";
}

template <typename T>
void AppendBits(const T& value, std::string& bits) {
  if constexpr (std::is_scalar_v<T>) {
    bits.append(reinterpret_cast<const char*>(&value), sizeof value);
  } else if constexpr (std::is_same_v<T, Shape>) {
    AppendBits(value.size(), bits);
    for (const int64_t size : value) AppendBits(size, bits);
  } else if constexpr (std::is_same_v<T, Activation>) {
    AppendBits(value.kind, bits);
    AppendBits(value.a, bits);
    AppendBits(value.b, bits);
  } else {
    AppendBits(value.has_value(), bits);
    if (value) AppendBits(*value, bits);
  }
}

template <typename Spec>
ProblemOptions FieldsOf(Spec spec) {
  ProblemOptions fields;
  VisitOptions(spec, [&](const char* name, auto& f) { fields.emplace_back(name, ValueText(f)); });
  return fields;
}

// Hands out each option once, and keeps the first error.
class OptionReader {
 public:
  explicit OptionReader(const ProblemOptions& options) {
    for (const auto& [name, value] : options) {
      if (!value.empty() && !unread_.emplace(name, absl::AsciiStrToLower(value)).second) {
        status_.Update(Blame(name, absl::StrCat(name, " is given twice")));
      }
    }
  }

  std::string TakeText(const std::string& name) {
    auto node = unread_.extract(name);
    return node ? node.mapped() : "";
  }

  template <typename T>
  void Take(const std::string& name, T& field) {
    const std::string text = TakeText(name);
    if (text.empty()) return;
    if (absl::Status read = ReadValue(text, field); !read.ok()) {
      status_.Update(Blame(name, absl::StrCat(name, ": ", read.message())));
    }
  }

  // A spreadsheet fills a column of flags with "false", also in the other operator's rows.
  absl::Status Finish(absl::string_view op) {
    const ProblemOptions flags[] = {FieldsOf(SoftmaxSpec()), FieldsOf(MatmulSpec())};
    for (const auto& [name, text] : unread_) {
      const ProblemOptions::value_type unset(name, "false");
      const bool is_flag =
          std::ranges::count(flags[0], unset) + std::ranges::count(flags[1], unset);
      if (bool on; is_flag && absl::SimpleAtob(text, &on) && !on) continue;
      status_.Update(Blame(name, absl::StrCat(op, " has no option '", name, "'")));
    }
    return status_;
  }

 private:
  std::map<std::string, std::string> unread_;
  absl::Status status_;
};

absl::StatusOr<SoftmaxSpec> ReadSoftmax(OptionReader& reader) {
  SoftmaxSpec spec;
  std::optional<Shape> shape;
  reader.Take("shape", shape);
  VisitOptions(spec, [&](const char* name, auto& field) { reader.Take(name, field); });
  HONE_RETURN_IF_ERROR(reader.Finish("softmax"));
  if (!shape) return Blame("shape", "softmax needs a shape, such as 64x1000");
  spec.shape = *shape;
  return spec;
}

absl::StatusOr<MatmulSpec> ReadMatmul(OptionReader& reader) {
  MatmulSpec spec;
  std::optional<Shape> sizes, a_shape, b_shape;
  std::optional<int64_t> batch;
  reader.Take("shape", sizes);
  reader.Take("batch", batch);
  reader.Take("a-shape", a_shape);
  reader.Take("b-shape", b_shape);
  VisitOptions(spec, [&](const char* name, auto& field) { reader.Take(name, field); });
  HONE_RETURN_IF_ERROR(reader.Finish("matmul"));

  if (sizes ? a_shape || b_shape : !a_shape || !b_shape) {
    return Blame("shape", "matmul needs either a shape MxNxK, or both a-shape and b-shape");
  }
  if (!sizes) {
    if (batch)
      return Blame("batch", "batch goes with shape; put it in a-shape and b-shape instead");
    spec.a_shape = *a_shape;
    spec.b_shape = *b_shape;
    return spec;
  }
  if (sizes->size() != 3) {
    return Blame("shape", absl::StrCat("matmul's shape is MxNxK, not ", FormatShape(*sizes)));
  }
  const int64_t m = (*sizes)[0], n = (*sizes)[1], k = (*sizes)[2];
  spec.a_shape = spec.transpose_a ? Shape{k, m} : Shape{m, k};
  spec.b_shape = spec.transpose_b ? Shape{n, k} : Shape{k, n};
  if (batch) {
    if (*batch < 0) return Blame("batch", absl::StrCat("batch is ", *batch, ", which is negative"));
    spec.a_shape.insert(spec.a_shape.begin(), *batch);
    spec.b_shape.insert(spec.b_shape.begin(), *batch);
  }
  return spec;
}

ProblemOptions ShapeOptions(const SoftmaxSpec& spec) { return {{"shape", ValueText(spec.shape)}}; }

ProblemOptions ShapeOptions(const MatmulSpec& spec) {
  const Shape &a = spec.a_shape, &b = spec.b_shape;
  const bool batched = a.size() == 3 && b.size() == 3 && a[0] == b[0];
  if (!batched && (a.size() != 2 || b.size() != 2)) {
    return {{"a-shape", ValueText(a)}, {"b-shape", ValueText(b)}};
  }
  const Shape sizes = {a.end()[spec.transpose_a ? -1 : -2], b.end()[spec.transpose_b ? -2 : -1],
                       a.end()[spec.transpose_a ? -2 : -1]};
  ProblemOptions options = {{"shape", ValueText(sizes)}};
  if (batched) options.emplace_back("batch", ValueText(a[0]));
  return options;
}

}  // namespace

std::vector<std::string> ProblemOptionNames() {
  std::vector<std::string> names = {"op", "shape", "batch", "a-shape", "b-shape", "dtype"};
  for (const ProblemOptions& fields : {FieldsOf(SoftmaxSpec()), FieldsOf(MatmulSpec())}) {
    for (const auto& [name, text] : fields) {
      if (std::ranges::count(names, name) == 0) names.push_back(name);
    }
  }
  return names;
}

absl::StatusOr<Problem> ProblemFromOptions(const ProblemOptions& options) {
  OptionReader reader(options);
  ProblemSpec spec;
  reader.Take("dtype", spec.dtype);
  const std::string op = reader.TakeText("op");
  if (op == "softmax") {
    HONE_ASSIGN_OR_RETURN(spec.op, ReadSoftmax(reader));
  } else if (op == "matmul") {
    HONE_ASSIGN_OR_RETURN(spec.op, ReadMatmul(reader));
  } else {
    return Blame("op", absl::StrCat("unknown operator '", op, "'; choose softmax or matmul"));
  }
  return Problem::Create(std::move(spec));
}

std::optional<std::string> OptionAtFault(const absl::Status& status) {
  if (auto option = status.GetPayload(kOptionPayload)) return std::string(*option);
  // Problem::Create opens with the flag at fault: "softmax: --axis is 2, but…".
  const std::vector<absl::string_view> words = absl::StrSplit(status.message(), ' ');
  if (words.size() < 2 || !absl::StartsWith(words[1], "--")) return std::nullopt;
  return std::string(words[1].substr(2));
}

ProblemOptions OptionsOf(const Problem& problem) {
  ProblemOptions options = {{"op", std::string(problem.op_name())}};
  std::visit(
      [&]<typename Spec>(const Spec& spec) {
        std::ranges::move(ShapeOptions(spec), std::back_inserter(options));
        if (problem.dtype() != DType::kF32) options.emplace_back("dtype", NameOf(problem.dtype()));
        const ProblemOptions fields = FieldsOf(spec), defaults = FieldsOf(Spec());
        for (size_t i = 0; i < fields.size(); ++i) {
          if (fields[i] != defaults[i]) options.push_back(fields[i]);
        }
      },
      problem.spec().op);
  return options;
}

std::string IdentityOf(const Problem& problem) {
  std::string bits;
  bits.reserve(256);
  AppendBits(problem.dtype(), bits);
  AppendBits(problem.inputs().size(), bits);
  for (const Input& input : problem.inputs()) AppendBits(input.shape, bits);
  std::visit(
      [&](const auto& spec) {
        VisitOptions(spec, [&](const char*, const auto& field) { AppendBits(field, bits); });
      },
      problem.spec().op);
  return bits;
}

std::string FormatProblem(const Problem& problem) {
  std::string text;
  for (const auto& [name, value] : OptionsOf(problem)) {
    if (name != "op") absl::StrAppend(&text, " --", name);
    if (value != "true") absl::StrAppend(&text, text.empty() ? "" : " ", value);
  }
  return text;
}

absl::StatusOr<Problem> ParseProblem(absl::string_view text) {
  ProblemOptions options = {{"op", ""}};
  bool takes_value = true;
  for (absl::string_view word : absl::StrSplit(text, ' ', absl::SkipEmpty())) {
    if (absl::ConsumePrefix(&word, "--")) {
      options.emplace_back(word, "true");
      takes_value = true;
    } else if (std::exchange(takes_value, false)) {
      options.back().second = std::string(word);
    } else {
      return absl::InvalidArgumentError(absl::StrCat("unexpected '", word, "' in a problem"));
    }
  }
  return ProblemFromOptions(options);
}

}  // namespace hone
