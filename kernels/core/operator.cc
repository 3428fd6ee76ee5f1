#include "kernels/core/operator.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "base/status.h"
#include "base/words.h"

namespace hone {
namespace {

// In the order in which a problem is written.
Operator WithAllAttributes(Operator op) {
  std::vector<Attribute> all = op.shorthands, details, constants;
  for (Operand& operand : op.operands) {
    const std::string name = absl::AsciiStrToLower(operand.name);
    operand.shape_attribute = op.operands.size() == 1 ? "shape" : name + "-shape";
    (operand.optional ? details : all)
        .push_back({operand.shape_attribute, Attribute::kShape,
                    "The shape of " + operand.name + " as stored, without data"});
    if (operand.dtypes.size() > 1) {
      details.push_back({operand.dtype_attribute = name + "-dtype", Attribute::kDType,
                         "The element type of " + operand.name});
    }
    if (operand.may_be_strided) {
      details.push_back({operand.strides_attribute = name + "-strides", Attribute::kShape,
                         "The strides of " + operand.name + ", in elements"});
    }
    if (operand.may_be_constant) {
      constants.push_back({operand.constant_attribute = "constant-" + name, Attribute::kFlag,
                           operand.name + " never changes, so it may be packed once"});
    }
  }
  all.push_back(
      {"dtype", Attribute::kDType,
       op.dtypes.empty() ? "That of its first result" : JoinWords(op.dtypes, NameOf, " or "),
       op.dtypes.empty() ? DType::kF32 : op.dtypes[0]});
  for (const auto* more : {&details, &op.attributes, &constants}) {
    all.insert(all.end(), more->begin(), more->end());
  }
  for (Attribute& attribute : all) {
    if (attribute.type == Attribute::kFlag) attribute.default_value = false;
  }
  std::ranges::stable_sort(all, {}, [&](const Attribute& each) { return each.name != op.subject; });
  op.attributes = std::move(all);
  return op;
}

std::deque<Operator>& Registry() {
  static auto& operators = *[] {
    auto* all = new std::deque<Operator>;
    for (Operator& op : BuiltInOperators()) all->push_back(WithAllAttributes(std::move(op)));
    return all;
  }();
  return operators;
}

}  // namespace

const std::deque<Operator>& AllOperators() { return Registry(); }

absl::StatusOr<const Operator*> FindOperator(absl::string_view name) {
  const auto found = std::ranges::find(Registry(), name, &Operator::name);
  if (found != Registry().end()) return &*found;
  return InvalidArgument("unknown operator '", name, "'; choose ", JoinNames(Registry(), " or "));
}

const Operator& RegisterOperator(Operator op) {
  return Registry().emplace_back(WithAllAttributes(std::move(op)));
}

void RegisterFamily(absl::string_view op, FamilyRule rule, size_t row) {
  auto& rules = std::ranges::find(Registry(), op, &Operator::name)->families;
  rules.insert(rules.begin() + std::min(row, rules.size()), std::move(rule));
}

}  // namespace hone
