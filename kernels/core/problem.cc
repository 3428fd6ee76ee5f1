#include "kernels/core/problem.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/cord.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "base/status.h"
#include "base/words.h"

namespace hone {
namespace {

constexpr absl::string_view kAttributePayload = "hone/attribute";

absl::Status CheckStrides(const Operand& operand, const TensorSpec& input) {
  double last = 0;
  bool fits = input.strides.size() == input.shape.size();
  for (size_t i = 0; fits && i < input.shape.size(); ++i) {
    last += static_cast<double>(input.shape[i]) * input.strides[i];
    fits = input.strides[i] >= 0 && last <= kMaxElements;
  }
  if (fits) return absl::OkStatus();
  return InvalidArgument("--", operand.strides_attribute, " is ", FormatShape(input.strides),
                         ", which does not suit the shape ", FormatShape(input.shape));
}

// Its errors lack the operator's name.
absl::StatusOr<TensorSpec> InputOf(const Operand& operand, const ProblemSpec& spec, DType dtype) {
  TensorSpec input = {
      .dtype = operand.dtypes[0].value_or(dtype),
      .shape = spec.Get<Shape>(operand.shape_attribute),
      .name = operand.name,
      .constant = operand.may_be_constant && spec.Get<bool>(operand.constant_attribute)};
  if (const absl::Status fits = CheckShape("", input.shape); !fits.ok()) {
    if (spec.op().operands.size() == 1) return InvalidArgument("the input", fits.message());
    return InvalidArgument(operand.optional ? "the " : "", operand.name, fits.message());
  }
  if (operand.dtypes.size() > 1 && spec.IsSet(operand.dtype_attribute)) {
    input.dtype = spec.Get<DType>(operand.dtype_attribute);
    const auto name_of = [&](std::optional<DType> own) { return NameOf(own.value_or(dtype)); };
    if (std::ranges::count(operand.dtypes, NameOf(input.dtype), name_of) == 0) {
      return InvalidArgument("--", operand.dtype_attribute, " is ", NameOf(input.dtype),
                             ", but it must be ", JoinWords(operand.dtypes, name_of, " or "));
    }
  }
  if (operand.may_be_strided && spec.IsSet(operand.strides_attribute)) {
    input.strides = spec.Get<Shape>(operand.strides_attribute);
    HONE_RETURN_IF_ERROR(CheckStrides(operand, input));
  }
  return input;
}

template <typename T>
void AppendBits(const T& value, std::string& bits) {
  if constexpr (std::is_scalar_v<T>) {
    bits.append(reinterpret_cast<const char*>(&value), sizeof value);
  } else if constexpr (!std::is_empty_v<T>) {
    AppendBits(value.size(), bits);
    bits.append(reinterpret_cast<const char*>(value.data()), value.size() * sizeof value[0]);
  }
}

}  // namespace

size_t ProblemSpec::IndexOf(absl::string_view name) const {
  return std::ranges::find(op_->attributes, name, &Attribute::name) - op_->attributes.begin();
}

bool ProblemSpec::IsSet(absl::string_view name) const {
  const size_t index = IndexOf(name);
  return index < values_.size() && values_[index].index() != 0;
}

const AttributeValue& ProblemSpec::ValueOf(absl::string_view name) const {
  const size_t index = IndexOf(name);
  return values_.at(index).index() != 0 ? values_[index] : op_->attributes[index].default_value;
}

ProblemSpec& ProblemSpec::Set(absl::string_view name, AttributeValue value) {
  values_.at(IndexOf(name)) = std::move(value);
  return *this;
}

std::string ProblemKey::ToString() const { return absl::StrCat(kind, " ", FormatShape(sizes)); }

absl::StatusOr<Problem> Problem::Create(ProblemSpec stated) {
  const Operator& op = stated.op();
  const auto data = std::make_shared<Data>(Data{std::move(stated)});
  auto& [spec, dtype, inputs, definition, empty, bytes_moved, key, identity] = *data;
  if (op.expand) HONE_RETURN_IF_ERROR(op.expand(spec));
  for (const Attribute& shorthand : op.shorthands) spec.Set(shorthand.name, {});
  dtype = spec.Get<DType>("dtype");
  if (!op.dtypes.empty() && std::ranges::count(op.dtypes, dtype) == 0) {
    return InvalidArgument(op.name, ": the dtype is ", NameOf(dtype), ", but ", op.name, " takes ",
                           JoinWords(op.dtypes, NameOf, " or "));
  }

  std::string operand_words;
  inputs.reserve(op.operands.size());
  for (const Operand& operand : op.operands) {
    if (!spec.IsSet(operand.shape_attribute)) {
      const bool is_described =
          spec.IsSet(operand.dtype_attribute) || spec.IsSet(operand.strides_attribute);
      if (operand.optional && !is_described) continue;
      std::string message = absl::StrCat(op.name, " needs a ", operand.shape_attribute);
      if (!operand.optional && !op.example_shape.empty())
        message += ", such as " + op.example_shape;
      return Blame(operand.shape_attribute, message);
    }
    absl::StatusOr<TensorSpec> input = InputOf(operand, spec, dtype);
    if (!input.ok()) return InvalidArgument(op.name, ": ", input.status().message());
    if (input->dtype != operand.dtypes[0].value_or(dtype)) {
      if (operand.coded_by.empty())
        absl::StrAppend(&operand_words, " ", operand.dtype_attribute, "=", NameOf(input->dtype));
    } else if (operand.dtypes.size() > 1) {
      spec.Set(operand.dtype_attribute, {});
    }
    if (!input->strides.empty()) absl::StrAppend(&operand_words, " ", operand.strides_attribute);
    if (input->constant) absl::StrAppend(&operand_words, " ", operand.constant_attribute);
    inputs.push_back(*std::move(input));
  }

  HONE_ASSIGN_OR_RETURN(definition, op.define(spec, absl::MakeSpan(inputs)));
  for (const TensorSpec& input : inputs) bytes_moved += input.bytes();
  bytes_moved -= definition.bytes_packed_away;
  if (definition.user) {
    dtype = spec.Get<DType>("dtype");
    inputs = std::move(definition.inputs);
    for (const TensorSpec& array : definition.user->arrays) bytes_moved += array.bytes();
    empty = false;
  }
  for (size_t i = 0; i < op.results.size(); ++i) {
    TensorSpec& output = definition.outputs.at(i);
    if (const absl::Status fits = CheckShape(": the result", output.shape); !fits.ok()) {
      return InvalidArgument(op.name, fits.message());
    }
    output.name = op.results[i];
    bytes_moved += output.bytes();
    empty = empty && output.bytes() == 0;
  }
  key = {absl::StrCat(op.name, " ", NameOf(dtype)), std::move(definition.key_sizes)};
  for (const std::string& word : definition.key_words) absl::StrAppend(&key.kind, " ", word);
  key.kind += operand_words;

  identity.reserve(256);
  AppendBits(reinterpret_cast<uintptr_t>(&op), identity);
  for (size_t i = 0; i < op.attributes.size(); ++i) {
    const AttributeValue& value = spec.values_[i];
    if (const auto* text = std::get_if<std::string>(&value);
        text && (text->empty() || text->starts_with("--") ||
                 std::ranges::any_of(*text, absl::ascii_isspace))) {
      return InvalidArgument(op.name, ": --", op.attributes[i].name, " is '", *text,
                             "', which is not one word");
    }
    if (value.index() == 0 || value == op.attributes[i].default_value) continue;
    AppendBits(i, identity);
    std::visit([&](const auto& held) { AppendBits(held, data->identity); }, value);
  }
  return Problem(data);
}

absl::Status Blame(absl::string_view attribute, absl::string_view message) {
  absl::Status status = InvalidArgument(message);
  status.SetPayload(kAttributePayload, absl::Cord(attribute));
  return status;
}

std::optional<std::string> AttributeAtFault(const absl::Status& status) {
  if (auto attribute = status.GetPayload(kAttributePayload)) return std::string(*attribute);
  const std::vector<absl::string_view> words = absl::StrSplit(status.message(), ' ');
  if (words.size() < 2 || !absl::StartsWith(words[1], "--")) return std::nullopt;
  return std::string(words[1].substr(2));
}

}  // namespace hone
