#include "kernels/custom/expression.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "base/status.h"
#include "base/utf8.h"

namespace hone::custom {
namespace {

// Finds what each name stands for.
struct Binder {
  absl::Status Bind(Node& node) {
    if (node.kind == Node::kName) return BindName(node);
    const size_t outer = variables.size();
    // A comprehension's item comes first, and sees the variables of all its clauses.
    const size_t first = node.kind == Node::kComprehension;
    for (size_t i = 0; i < node.parts.size(); ++i) {
      Node& part = node.parts[(first + i) % node.parts.size()];
      HONE_RETURN_IF_ERROR(Bind(part));
      if (part.kind == Node::kFor) variables.push_back(part.name);
    }
    variables.resize(outer);
    return absl::OkStatus();
  }

  absl::Status BindName(Node& node) {
    if (const auto at = std::find(variables.rbegin(), variables.rend(), node.name);
        at != variables.rend()) {
      node.kind = Node::kVariable;
      node.index = variables.rend() - at - 1;
      return absl::OkStatus();
    }
    node.index = std::ranges::find(names, node.name) - names.begin();
    if (node.index == names.size()) {
      return InvalidArgument("the name ", node.name, " is unknown",
                             names.empty() ? "" : "; here there are ", absl::StrJoin(names, ", "));
    }
    if (std::ranges::count(used, node.index) == 0) used.push_back(node.index);
    return absl::OkStatus();
  }

  absl::Span<const std::string> names;
  std::vector<size_t>& used;
  std::vector<std::string> variables;
};

class Evaluator : public Calculator {
 public:
  Evaluator(Expression::Lookup lookup, int64_t steps) : Calculator(steps), lookup_(lookup) {}

  Object ValueOf(const Node& node) {
    if (!Spend(1)) return {};
    switch (node.kind) {
      case Node::kConstant:
        return node.constant;
      case Node::kName:
        return lookup_(node.index);
      case Node::kVariable:
        return variables_[node.index];
      case Node::kChain:
        return Chain(node);
      case Node::kAnd:
      case Node::kOr:
        for (const Node& part : node.parts) {
          Object value = ValueOf(part);
          if (value.is_true() == (node.kind == Node::kOr) || &part == &node.parts.back())
            return value;
        }
        return {};
      case Node::kNot:
        return Object(!ValueOf(node.parts[0]).is_true());
      case Node::kMinus: {
        const Object value = ValueOf(node.parts[0]);
        return value.real() ? Object(-*value.real()) : Whole(-Number(value));
      }
      case Node::kChoice:
        return ValueOf(node.parts[ValueOf(node.parts[1]).is_true() ? 0 : 2]);
      case Node::kCall:
        return Functions()[node.index].call(*this, ValuesOf(node.parts));
      case Node::kList:
        return Object(ValuesOf(node.parts));
      default: {
        Object::List items;
        Collect(node, 1, items);
        return Object(std::move(items));
      }
    }
  }

 private:
  Object Chain(const Node& node) {
    Object left = ValueOf(node.parts[0]);
    for (size_t i = 1;; ++i) {
      Object right = ValueOf(node.parts[i]);
      Object result = Apply(node.operations[i - 1], left, right);
      if (i + 1 == node.parts.size() || !result.is_true()) return result;
      left = std::move(right);
    }
  }

  Object::List ValuesOf(const std::vector<Node>& nodes) {
    Object::List values;
    for (const Node& node : nodes) values.push_back(ValueOf(node));
    return values;
  }

  void Collect(const Node& node, size_t clause, Object::List& items) {
    if (clause == node.parts.size()) return items.push_back(ValueOf(node.parts[0]));
    const Node& part = node.parts[clause];
    if (part.kind != Node::kFor) {
      if (ValueOf(part).is_true()) Collect(node, clause + 1, items);
      return;
    }
    const Object list = ValueOf(part.parts[0]);
    for (const Object& item : Items(list)) {
      variables_.push_back(item);
      Collect(node, clause + 1, items);
      variables_.pop_back();
    }
  }

  const Expression::Lookup lookup_;
  Object::List variables_;
};

}  // namespace

absl::StatusOr<Expression> Expression::Parse(absl::string_view text,
                                             absl::Span<const std::string> names) {
  constexpr size_t kShown = 120;
  Expression self;
  self.excerpt_ = ValidUtf8(text.substr(0, kShown)) + (text.size() > kShown ? "..." : "");
  absl::StatusOr<Node> root = ParseSyntax(text);
  const absl::Status status = root.ok() ? Binder{names, self.names_}.Bind(*root) : root.status();
  if (!status.ok()) return InvalidArgument("in '", self.excerpt_, "', ", status.message());
  self.root_ = std::make_shared<Node>(*std::move(root));
  std::ranges::sort(self.names_);
  return self;
}

absl::StatusOr<Object> Expression::Evaluate(Lookup lookup, int64_t steps) const {
  Evaluator evaluator(lookup, steps);
  Object value = evaluator.ValueOf(*root_);
  if (!evaluator.fault()) return value;
  return InvalidArgument("'", excerpt_, "' has no value: ", evaluator.fault());
}

bool Expression::Holds(Lookup lookup) const {
  Evaluator evaluator(lookup, kFewSteps);
  return evaluator.ValueOf(*root_).is_true() && !evaluator.fault();
}

}  // namespace hone::custom
