#include "kernels/core/problem_data.h"

#include <algorithm>

#include "absl/container/inlined_vector.h"
#include "absl/strings/match.h"
#include "base/status.h"
#include "base/words.h"

namespace hone {
namespace {

// A tensor with the operand that it stands for.
struct Binding {
  absl::string_view label() const { return given.label.empty() ? operand.name : given.label; }
  absl::string_view held() const {
    return exact() ? NameOf(*exact()) : std::get<absl::string_view>(given.type);
  }
  const DType* exact() const { return std::get_if<DType>(&given.type); }
  bool has_type() const { return given.type.index() != 0; }
  bool Is(DType dtype) const {
    return exact() ? ServesAs(*exact(), dtype) : held() == FactsOf(dtype).storage;
  }

  const GivenTensor& given;
  const Operand& operand;
};
using Bindings = absl::InlinedVector<Binding, 4>;

absl::StatusOr<Bindings> Bind(const Operator& op, absl::Span<const GivenTensor> tensors) {
  Bindings bindings;
  auto next = op.operands.begin();
  for (const GivenTensor& given : tensors) {
    next = std::find_if(next, op.operands.end(), [&](const Operand& operand) {
      return given.operand.empty() || absl::EqualsIgnoreCase(given.operand, operand.name);
    });
    if (next != op.operands.end()) {
      bindings.push_back({given, *next++});
    } else if (!given.operand.empty()) {
      return InvalidArgument(op.name, " has no input '", given.operand, "' there; its inputs are ",
                             JoinNames(op.operands), ", in that order");
    } else {
      const size_t most = op.operands.size();
      const bool varies = std::ranges::any_of(op.operands, &Operand::optional);
      return InvalidArgument(op.name, " takes ", varies ? "at most " : "", most,
                             most == 1 ? " input" : " inputs", ", not ", tensors.size());
    }
  }
  return bindings;
}

absl::Status TakeShape(const Binding& binding, ProblemSpec& spec) {
  const Operand& operand = binding.operand;
  const std::string* clash =
      spec.IsSet(operand.shape_attribute) ? &operand.shape_attribute : nullptr;
  for (const Attribute& shorthand : spec.op().shorthands) {
    if (!operand.optional && spec.IsSet(shorthand.name)) clash = &shorthand.name;
  }
  if (clash) return InvalidArgument(binding.label(), " has its own shape, so leave out --", *clash);
  spec.Set(operand.shape_attribute, binding.given.shape);
  if (operand.may_be_constant && binding.given.resident &&
      !spec.IsSet(operand.constant_attribute)) {
    spec.Set(operand.constant_attribute, true);
  }
  return absl::OkStatus();
}

// The dtype to compute in that a tensor implies.
absl::StatusOr<DType> ImpliedDType(const Binding& binding, const ProblemSpec& spec) {
  if (binding.exact()) return *binding.exact();
  std::vector<absl::string_view> meanings;
  for (const DType dtype : spec.op().dtypes) {
    if (!binding.Is(dtype)) continue;
    const absl::string_view meaning = FactsOf(dtype).meaning;
    if (meaning.empty() || spec.IsSet(meaning)) return dtype;
    meanings.push_back(meaning);
  }
  // Narrow integers are more likely codes than numbers.
  const absl::string_view held = binding.held();
  if (held != "bool" && !absl::EndsWith(held, "int8") && !absl::EndsWith(held, "int16"))
    return spec.op().dtypes[0];
  const std::string options = JoinWords(
      meanings, [](auto name) { return absl::StrCat("--", name); }, " or ");
  return InvalidArgument(
      binding.label(), " holds ", held, ": ",
      meanings.empty() ? "" : absl::StrCat("say what it means with ", options, ", or "),
      "convert it with --dtype ", NameOf(spec.op().dtypes[0]));
}

absl::Status TakeDTypes(const Bindings& bindings, ProblemSpec& spec) {
  const bool is_named = spec.IsSet("dtype");
  const Binding* first = nullptr;
  for (const Binding& binding : bindings) {
    if (!binding.has_type()) continue;
    const Operand& operand = binding.operand;
    auto own = std::ranges::find_if(operand.dtypes,
                                    [&](auto dtype) { return dtype && binding.Is(*dtype); });
    if (own != operand.dtypes.end() && !operand.coded_by.empty() &&
        !spec.IsSet(operand.coded_by + "-shape")) {
      if (!is_named || !IsFloat(spec.Get<DType>("dtype"))) {
        return InvalidArgument(binding.label(), " holds ", binding.held(),
                               ": say what it means with --", operand.coded_by,
                               ", or convert it with --dtype ", NameOf(spec.op().dtypes[0]));
      }
      own = operand.dtypes.end();
    }
    const bool follows =
        own == operand.dtypes.end() && std::ranges::count(operand.dtypes, kProblemDType) > 0;
    if (follows && std::ranges::count(operand.dtypes, DType::kBool) > 0 &&
        absl::StrContains(binding.held(), "int")) {
      return InvalidArgument(binding.label(), " holds ", binding.held(),
                             ", which could be flags or numbers; convert it to bool or to floats");
    }
    if (follows && !operand.optional && !is_named) {
      HONE_ASSIGN_OR_RETURN(const DType implied, ImpliedDType(binding, spec));
      if (!first) {
        first = &binding;
        spec.Set("dtype", implied);
      } else if (implied != spec.Get<DType>("dtype")) {
        return InvalidArgument(first->label(), " holds ", first->held(), " and ", binding.label(),
                               " holds ", binding.held(),
                               first->exact() && binding.exact()
                                   ? ", but they must be alike"
                                   : "; choose the type to compute in with --dtype");
      }
    }
    if (operand.dtypes.size() > 1 && !spec.IsSet(operand.dtype_attribute)) {
      if (follows) spec.Set(operand.dtype_attribute, spec.Get<DType>("dtype"));
      if (own != operand.dtypes.end()) spec.Set(operand.dtype_attribute, **own);
    }
  }
  return absl::OkStatus();
}

// Anything rounds to a float type, and integers convert to plain ones. hone does not quantize.
absl::Status CheckConvertible(const Binding& binding, DType dtype) {
  if (!binding.has_type() || binding.Is(dtype)) return absl::OkStatus();
  if (binding.exact()) {
    return InvalidArgument(binding.label(), " is given as ", binding.held(),
                           ", so it cannot be used as ", NameOf(dtype));
  }
  if (IsFloat(dtype) || (dtype > DType::kBool && absl::StrContains(binding.held(), "int")))
    return absl::OkStatus();
  return InvalidArgument(binding.label(), " holds ", binding.held(), ", and dtype ", NameOf(dtype),
                         " needs ", FactsOf(dtype).storage);
}

// For an operator that declares no operands.
absl::StatusOr<Problem> ProblemOnNamedData(ProblemSpec spec,
                                           absl::Span<const GivenTensor> tensors) {
  for (const GivenTensor& tensor : tensors)
    spec.given.push_back({.shape = tensor.shape, .name = std::string(tensor.operand)});
  HONE_ASSIGN_OR_RETURN(Problem problem, Problem::Create(std::move(spec)));
  for (size_t i = 0; i < tensors.size(); ++i) {
    const TensorSpec& input = problem.inputs()[i];
    HONE_RETURN_IF_ERROR(CheckConvertible({tensors[i], {input.name}}, input.dtype));
  }
  return problem;
}

}  // namespace

absl::Status CheckMeaning(const Problem& problem) {
  const absl::string_view meaning = FactsOf(problem.dtype()).meaning;
  if (meaning.empty() || problem.spec().IsSet(meaning)) return absl::OkStatus();
  return InvalidArgument(NameOf(problem.dtype()), " data needs --", meaning);
}

bool ServesAs(DType held, DType wanted) {
  const DTypeFacts& facts = FactsOf(wanted);
  return held == wanted || (facts.meaning.empty() && facts.storage == FactsOf(held).storage);
}

absl::StatusOr<Problem> ProblemOnData(ProblemSpec spec, absl::Span<const GivenTensor> tensors) {
  const Operator& op = spec.op();
  if (op.operands.empty()) return ProblemOnNamedData(std::move(spec), tensors);
  HONE_ASSIGN_OR_RETURN(const Bindings bindings, Bind(op, tensors));
  for (const Binding& binding : bindings) HONE_RETURN_IF_ERROR(TakeShape(binding, spec));
  if (!bindings.empty() && !bindings[0].operand.optional) {
    for (const Operand& operand : op.operands) {
      if (operand.optional || spec.IsSet(operand.shape_attribute)) continue;
      return InvalidArgument(op.name, " needs the input ", operand.name, " too");
    }
  }
  HONE_RETURN_IF_ERROR(TakeDTypes(bindings, spec));
  HONE_ASSIGN_OR_RETURN(Problem problem, Problem::Create(std::move(spec)));
  for (const Binding& binding : bindings) {
    const auto input = std::ranges::find(problem.inputs(), binding.operand.name, &TensorSpec::name);
    HONE_RETURN_IF_ERROR(CheckConvertible(binding, input->dtype));
  }
  return problem;
}

}  // namespace hone
