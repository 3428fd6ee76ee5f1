#include "kernels/custom/instance.h"

#include <algorithm>
#include <set>

#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/status.h"
#include "base/words.h"

namespace hone::custom {
namespace {

int64_t ElementsOf(const Bundle::Piece& data) { return data.bytes.size() / SizeOf(data.dtype); }

absl::Status TakeSize(const Shape* size, Instance& self) {
  const std::optional<Shape>& own = self.kernel->size;
  if (size && !own) return InvalidArgument("--size replaces ProblemSize, and the file has none");
  self.size = size ? *size : own.value_or(Shape());
  while (own && self.size.size() < own->size() && (*own)[self.size.size()] == 1)
    self.size.push_back(1);
  if (own && (self.size.size() != own->size() || std::ranges::min(self.size) < 1)) {
    return InvalidArgument("--size is ", FormatShape(self.size),
                           ", but it needs positive sizes, as many as in the file's ",
                           FormatShape(*own));
  }
  self.size_list = Object(Object::List(self.size.begin(), self.size.end()));
  return CheckShape("--size", self.size);
}

// Returns whether any differs from the file's.
absl::StatusOr<bool> TakeFills(absl::string_view values, Instance& self) {
  bool differs = false;
  std::set<size_t> taken;
  const auto find = [&](absl::string_view name) -> absl::StatusOr<Argument*> {
    HONE_ASSIGN_OR_RETURN(const size_t index, self.FindArgument(name, "--arg"));
    if (!taken.insert(index).second) return InvalidArgument("--arg gives ", name, " twice");
    if (self.arguments[index].place != Argument::kLocal) return &self.arguments[index];
    return InvalidArgument("--arg gives ", name, ", which is Local and so has no fill");
  };
  for (const absl::string_view item : absl::StrSplit(values, ',', absl::SkipEmpty())) {
    const auto [name, text] = std::pair<absl::string_view, absl::string_view>(
        absl::StrSplit(item, absl::MaxSplits('=', 1)));
    HONE_ASSIGN_OR_RETURN(Argument* const argument, find(name));
    const absl::StatusOr<Expression> value = Expression::Parse(text, {});
    const absl::StatusOr<Object> number =
        value.ok() ? self.Evaluate(*value, nullptr) : value.status();
    if (!number.ok() || !number->number()) {
      return InvalidArgument("--arg has '", item,
                             "', and takes NAME=NUMBER, or where files can be sent NAME=FILE.npy");
    }
    const Object before = self.Evaluate(argument->fill.value, nullptr).value_or(Object(""));
    differs |= argument->fill.kind != Fill::kConstant || before.number() != number->number();
    argument->fill = {.value = *value};
  }
  for (const Bundle::Piece& piece : self.kernel->bundle.pieces()) {
    if (piece.kind != Bundle::kArgument) continue;
    HONE_ASSIGN_OR_RETURN(Argument* const argument, find(piece.name));
    argument->fill = {.kind = Fill::kData, .data = piece};
    differs = true;
  }
  return differs;
}

absl::Status SizeArrays(Instance& self) {
  for (const Argument& argument : self.arguments) {
    if (!argument.is_array()) continue;
    const absl::StatusOr<int64_t> count = self.Count(argument.size, nullptr);
    if (!count.ok()) {
      return InvalidArgument("the Size of ", argument.name, ": ", count.status().message(),
                             ". There, a parameter is the list of its values, as in max(NAME)");
    }
    HONE_RETURN_IF_ERROR(CheckShape(argument.name, {*count, argument.width}));
    self.arrays.push_back(
        {&argument,
         {.dtype = argument.dtype, .shape = {*count * argument.width}, .name = argument.name}});
  }
  return absl::OkStatus();
}

// The file's references are for the file's inputs.
absl::Status ChooseChecks(bool inputs_differ, Instance& self) {
  const bool is_resized = self.size != self.kernel->size.value_or(Shape());
  for (Argument& argument : self.arguments) {
    if (inputs_differ ||
        (is_resized && argument.reference && argument.reference->kind == Fill::kData))
      argument.reference.reset();
  }
  // --expect does not count, or a tuning would check less than a later call does.
  const bool has_references = std::ranges::any_of(
      self.arguments, [](const Argument& a) { return a.reference.has_value(); });
  for (const Bundle::Piece& piece : self.kernel->bundle.pieces()) {
    if (piece.kind != Bundle::kExpected) continue;
    HONE_ASSIGN_OR_RETURN(const size_t index, self.FindArgument(piece.name, "--expect"));
    Argument& argument = self.arguments[index];
    if (!argument.is_written)
      return InvalidArgument("--expect gives ", piece.name, ", which the kernel does not write");
    argument.reference = {.kind = Fill::kData, .data = piece};
  }

  std::vector<std::string> each;
  std::set<absl::string_view> sources;
  for (auto& [argument, spec, is_as_baseline] : self.arrays) {
    const std::optional<Fill>& reference = argument->reference;
    if (!argument->is_output && !reference) continue;
    if (reference && reference->kind == Fill::kData &&
        ElementsOf(reference->data) != spec.shape[0]) {
      return InvalidArgument(spec.name, " has ", spec.shape[0],
                             " elements, and what is expected of it has ",
                             ElementsOf(reference->data));
    }
    // Beside a reference in the file, what may merely be written is likely to be scratch.
    is_as_baseline =
        !reference && self.kernel->configs_agree && (argument->is_named_output || !has_references);
    const char* source = is_as_baseline                              ? "the default config"
                         : !reference                                ? "nothing"
                         : reference->data.kind == Bundle::kExpected ? "--expect"
                                                                     : "ReferenceArguments";
    sources.insert(source);
    each.push_back(absl::StrCat(source, " for ", spec.name));
  }
  self.checked_against =
      sources.size() == 1 ? std::string(*sources.begin()) : absl::StrJoin(each, ", ");
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::shared_ptr<const Instance>> Instance::Create(
    std::shared_ptr<const Kernel> kernel, const Shape* size, absl::string_view values) {
  const auto self = std::make_shared<Instance>();
  self->arguments = kernel->arguments;
  self->kernel = std::move(kernel);
  HONE_RETURN_IF_ERROR(TakeSize(size, *self));
  HONE_ASSIGN_OR_RETURN(const bool inputs_differ, TakeFills(values, *self));
  HONE_RETURN_IF_ERROR(SizeArrays(*self));
  HONE_RETURN_IF_ERROR(ChooseChecks(inputs_differ, *self));
  return self;
}

absl::StatusOr<size_t> Instance::FindArgument(absl::string_view name,
                                              absl::string_view giver) const {
  size_t index = std::ranges::find(arguments, name, &Argument::name) - arguments.begin();
  if (index < arguments.size() || (absl::SimpleAtoi(name, &index) && index < arguments.size()))
    return index;
  return InvalidArgument(giver, " gives '", name, "', but the arguments are ",
                         JoinNames(arguments));
}

Object Instance::Lookup(size_t name, const Config* config) const {
  if (name >= kernel->parameters.size()) return size_list;
  const Parameter& parameter = kernel->parameters[name];
  if (!config) return parameter.list;
  const Config::Setting& likely = config->settings()[name];
  const Value& value = likely.name == parameter.name ? likely.value : *config->Find(parameter.name);
  const Object::List& objects = *parameter.list.list();
  if (!value.is_word() && objects.front().whole()) return Object(value.number);
  return objects.at(std::ranges::find(parameter.values, value) - parameter.values.begin());
}

absl::StatusOr<Object> Instance::Evaluate(const Expression& expression,
                                          const Config* config) const {
  absl::StatusOr<Object> value =
      expression.Evaluate([&](size_t name) { return Lookup(name, config); });
  if (value.ok() || !config) return value;
  absl::StatusOr<Object> of_lists = Evaluate(expression, nullptr);
  return of_lists.ok() && of_lists->number() ? of_lists : value;
}

absl::StatusOr<int64_t> Instance::Count(const Expression& expression, const Config* config) const {
  HONE_ASSIGN_OR_RETURN(const Object value, Evaluate(expression, config));
  const long double count = value.number().value_or(-1);
  if (count >= 0 && count <= kMaxElements) return static_cast<int64_t>(count);
  return InvalidArgument("'", expression.excerpt(), "' is not a number from 0 to 2**48");
}

}  // namespace hone::custom
