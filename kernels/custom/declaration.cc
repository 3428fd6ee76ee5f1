// The operator `kernel`, whose operands, results and family come from a user's T1 file.

#include <algorithm>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/status.h"
#include "kernels/custom/contents.h"
#include "kernels/custom/library.h"
#include "kernels/custom/user_family.h"

namespace hone {
namespace custom {
namespace {

constexpr size_t kLongestValues = 1000;

std::string TextOf(const ProblemSpec& spec, absl::string_view name) {
  return spec.IsSet(name) ? spec.Get<std::string>(name) : "";
}

// Made from the problem's text alone, so that a cache's entry needs no source.
Definition KeyOnly(const ProblemSpec& spec) {
  const Shape* size = spec.Find<Shape>("size");
  return {.key_words = {NameOfLabel(TextOf(spec, "spec"))},
          .key_sizes = size ? *size : Shape{1},
          .user = UserCode()};
}

absl::StatusOr<std::vector<TensorSpec>> InputsOf(const Instance& instance,
                                                 absl::Span<const TensorSpec> given) {
  std::vector<TensorSpec> inputs;
  for (const TensorSpec& tensor : given) {
    HONE_RETURN_IF_ERROR(CheckShape(tensor.name, tensor.shape));
    HONE_ASSIGN_OR_RETURN(const size_t index, instance.FindArgument(tensor.name, "the call"));
    const auto array =
        std::ranges::find(instance.arrays, &instance.arguments[index], &Instance::Array::argument);
    if (array == instance.arrays.end()) return InvalidArgument(tensor.name, " takes no array");
    if (std::ranges::count(inputs, array->spec.name, &TensorSpec::name) > 0)
      return InvalidArgument(tensor.name, " is given twice");
    if (ElementCount(tensor.shape) != array->spec.shape[0]) {
      return InvalidArgument(tensor.name, " has ", array->spec.shape[0], " elements, and is given ",
                             ElementCount(tensor.shape),
                             instance.size.empty() ? "" : ". Is --size right?");
    }
    inputs.push_back(array->spec);
  }
  return inputs;
}

// A call's own tensors take the place of fills.
absl::Status CheckFills(const Instance& instance, absl::Span<const TensorSpec> inputs) {
  for (const auto& [argument, spec, is_as_baseline] : instance.arrays) {
    if (std::ranges::count(inputs, spec.name, &TensorSpec::name) == 0)
      HONE_RETURN_IF_ERROR(CheckFill(instance, *argument, argument->fill, spec.shape[0], nullptr));
    if (argument->reference)
      HONE_RETURN_IF_ERROR(
          CheckFill(instance, *argument, *argument->reference, spec.shape[0], nullptr));
  }
  for (const Argument& argument : instance.arguments) {
    const std::vector<size_t>& names = argument.fill.value.names();
    const bool is_fixed = names.empty() || names[0] >= instance.kernel->parameters.size();
    if (argument.place == Argument::kScalar && is_fixed)
      HONE_RETURN_IF_ERROR(CheckFill(instance, argument, argument.fill, argument.width, nullptr));
  }
  return absl::OkStatus();
}

absl::StatusOr<Definition> DefineWith(std::shared_ptr<const Kernel> kernel, ProblemSpec& spec) {
  const std::vector<std::string> values =
      absl::StrSplit(TextOf(spec, "arg"), absl::ByAnyChar(",; "), absl::SkipEmpty());
  const std::string joined = absl::StrJoin(values, ",");
  if (joined.size() > kLongestValues)
    return InvalidArgument("--arg is over ", kLongestValues, " bytes");
  HONE_ASSIGN_OR_RETURN(const auto instance,
                        Instance::Create(kernel, spec.Find<Shape>("size"), joined));
  HONE_ASSIGN_OR_RETURN(std::vector<TensorSpec> inputs, InputsOf(*instance, spec.given));
  if (!spec.stored) HONE_RETURN_IF_ERROR(CheckFills(*instance, inputs));
  const DType dtype = std::ranges::find_if(instance->arguments, &Argument::is_output)->dtype;
  if ((spec.IsSet("dtype") || spec.stored) && spec.Get<DType>("dtype") != dtype)
    return InvalidArgument("--dtype is not ", NameOf(dtype),
                           ", the type of its first result; leave it out");

  spec.Set("dtype", dtype).Set("arg", joined.empty() ? AttributeValue() : joined);
  if (!instance->size.empty()) spec.Set("size", instance->size);
  if (!spec.stored) spec.Set("spec", kernel->label());
  Definition definition = KeyOnly(spec);
  definition.inputs = std::move(inputs);
  UserCode& user = *definition.user = {.families = {{std::make_shared<UserFamily>(instance)}},
                                       .file = kernel->bundle.file().descriptor(),
                                       .was_sent = spec.IsSet("source"),
                                       .checked_against = instance->checked_against,
                                       .trials = kernel->trials,
                                       .seconds = kernel->seconds,
                                       .fraction = kernel->fraction};
  for (const auto& [argument, tensor, is_as_baseline] : instance->arrays) {
    user.arrays.push_back(tensor);
    user.needs_baseline |= is_as_baseline;
    user.has_expected |= argument->reference && argument->reference->data.kind == Bundle::kExpected;
    if (argument->is_output) definition.outputs.push_back(tensor);
  }
  return definition;
}

absl::StatusOr<Definition> DefineKernel(ProblemSpec& spec, absl::Span<TensorSpec> /*inputs*/) {
  const std::string label = TextOf(spec, "spec"), name = NameOfLabel(label);
  if (label.empty()) return Blame("spec", "kernel needs a T1 file, or the name of a served kernel");
  if (spec.IsSet("expect"))
    return Blame("expect", "--expect takes files, which cannot be sent from here");
  auto kernel = FindKernel(label, TextOf(spec, "source"));
  if (!kernel.ok() && spec.stored) kernel = FindKernel(name, "");
  absl::StatusOr<Definition> definition = kernel.ok() ? DefineWith(*kernel, spec) : kernel.status();
  if (definition.ok()) return definition;
  if (spec.stored) return KeyOnly(spec);
  if (kernel.ok()) return InvalidArgument(name, ": ", definition.status().message());
  return absl::IsNotFound(kernel.status()) ? kernel.status()
                                           : Blame("spec", kernel.status().message());
}

SourceFiles EmitHeader(const Config& config) {
  return {{config.family() + ".h",
           absl::StrCat("// ", config.ToString(), ", as tuned by hone.\n\n",
                        config.Find("kernel_tuner") ? "" : "#define kernel_tuner 1\n",
                        MacrosOf(config))}};
}

}  // namespace
}  // namespace custom

Operator DeclareKernel() {
  return {
      .name = "kernel",
      .summary = "the outputs of your own OpenCL or CUDA kernel",
      .subject = "spec",
      .attributes =
          {{"spec", Attribute::kText, "A T1 file, or the name of a kernel that the server has"},
           {"size", Attribute::kShape, "Replaces the file's ProblemSize"},
           {"arg", Attribute::kText,
            "NAME=NUMBER or NAME=FILE.npy replaces a fill; may be repeated"},
           {"expect", Attribute::kText, "NAME=FILE.npy is what an output must be; may be repeated"},
           {"source", Attribute::kText, "The id of the files that were sent, which clients set"}},
      .define = custom::DefineKernel,
      .emit = custom::EmitHeader,
  };
}

}  // namespace hone
