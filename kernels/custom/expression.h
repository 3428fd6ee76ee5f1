// An expression of a T1 file. It means what it does in Python, and can only calculate.

#ifndef HONE_KERNELS_CUSTOM_EXPRESSION_H_
#define HONE_KERNELS_CUSTOM_EXPRESSION_H_

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "kernels/custom/calculator.h"

namespace hone::custom {

struct Node {
  enum Kind {
    kConstant,
    kName,      // `index` is among the names that Parse was given
    kVariable,  // `index` is how many loops lie outside its own
    kChain,     // one of `operations` between each two parts; several are all comparisons
    kAnd,
    kOr,
    kNot,
    kMinus,
    kChoice,  // parts[0] if parts[1] else parts[2]
    kCall,    // `index` is among Calculator::Functions
    kList,
    kComprehension,  // the item, then a kFor or a condition for each clause
    kFor,            // `name` in parts[0]
  };

  Kind kind = kConstant;
  std::vector<Node> parts;
  std::vector<Operation> operations;
  Object constant;
  std::string name;
  size_t index = 0;
  int height = 0;
};

// It never changes, and is cheap to copy. One that is made with no text is 0.
class Expression {
 public:
  using Lookup = absl::FunctionRef<Object(size_t name)>;

  // For what is worked out once, and for what is worked out for each config or element.
  static constexpr int64_t kManySteps = 1'000'000, kFewSteps = 20'000;

  // INVALID_ARGUMENT names the fault, such as a name that is not among `names`.
  static absl::StatusOr<Expression> Parse(absl::string_view text,
                                          absl::Span<const std::string> names);

  // `lookup` gives the value of a name by its place. INVALID_ARGUMENT quotes the expression.
  absl::StatusOr<Object> Evaluate(Lookup lookup, int64_t steps = kManySteps) const;

  // The same for a condition, where a fault is false.
  bool Holds(Lookup lookup) const;

  // The places of the names that it uses, in order.
  const std::vector<size_t>& names() const { return names_; }

  // Its text, cut short for a message.
  const std::string& excerpt() const { return excerpt_; }

 private:
  std::shared_ptr<const Node> root_ = std::make_shared<Node>();
  std::vector<size_t> names_;
  std::string excerpt_ = "0";
};

// The tree of `text`, in which each name is a kName with no index yet.
absl::StatusOr<Node> ParseSyntax(absl::string_view text);

}  // namespace hone::custom

#endif  // HONE_KERNELS_CUSTOM_EXPRESSION_H_
