// Python's operators and a few of its functions, within a limit on work.

#ifndef HONE_KERNELS_CUSTOM_CALCULATOR_H_
#define HONE_KERNELS_CUSTOM_CALCULATOR_H_

#include <compare>
#include <cstdint>

#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "kernels/custom/object.h"

namespace hone::custom {

// The comparisons come last.
enum class Operation {
  kAdd,
  kSubtract,
  kMultiply,
  kDivide,
  kFloorDivide,
  kModulo,
  kPower,
  kShiftLeft,
  kShiftRight,
  kBitAnd,
  kBitOr,
  kBitXor,
  kSubscript,
  kEqual,
  kUnequal,
  kLess,
  kAtMost,
  kGreater,
  kAtLeast,
  kIn,
  kNotIn,
};

// For one evaluation. Where Python would raise an exception, this notes the first fault and gives
// 0, and from then on no work can be spent.
class Calculator {
 public:
  struct Function {
    absl::string_view name;  // a method's starts with a dot, and its object is the first argument
    size_t least_arguments, most_arguments;
    Object (*call)(Calculator&, absl::Span<const Object> arguments);
  };
  static absl::Span<const Function> Functions();

  // A step is one operation, or one element that is made or compared.
  explicit Calculator(int64_t steps) : steps_(steps) {}

  const char* fault() const { return fault_; }  // null while all is well
  Object Fail(const char* fault);
  bool Spend(Integer steps) {
    if (steps > steps_) return Fail("it takes too many steps"), false;
    steps_ -= static_cast<int64_t>(steps);
    return true;
  }

  Object Apply(Operation operation, const Object& a, const Object& b);

  // Unless `ordered`, objects of different types are no fault, and are only unequal.
  std::partial_ordering Compare(const Object& a, const Object& b, bool ordered);

  // These check the type or the size, and give something harmless if that fails.
  const Object::List& Items(const Object& object);
  long double Number(const Object& object);
  Object Whole(long double number);

 private:
  Object OnIntegers(Operation operation, Integer a, Integer b);
  Object OnReals(Operation operation, double a, double b);
  template <typename Sequence>
  Object OnSequence(Operation operation, const Sequence& a, const Sequence* like, const Object& b);
  bool Contains(const Object& container, const Object& item);

  int64_t steps_;
  const char* fault_ = nullptr;
};

}  // namespace hone::custom

#endif  // HONE_KERNELS_CUSTOM_CALCULATOR_H_
