#include "kernels/custom/calculator.h"

#include <algorithm>
#include <cmath>

namespace hone::custom {
namespace {

using enum Operation;

constexpr char kByZero[] = "it divides by zero";
constexpr char kMismatch[] = "an operator does not suit the types of its operands";
constexpr char kTooLarge[] = "an integer passes 2**64";
constexpr Integer kLargest = Integer{1} << 64;

// Rounded towards minus infinity, so that the remainder has the divisor's sign.
std::pair<double, double> DivideReals(double a, double b) {
  double remainder = std::fmod(a, b), quotient = (a - remainder) / b;
  if (remainder != 0 && (remainder < 0) != (b < 0)) {
    remainder += b;
    quotient -= 1;
  }
  const double below = std::floor(quotient);
  return {quotient == 0 ? std::copysign(0, a / b) : below + (quotient - below > 0.5),
          std::copysign(remainder, b)};
}

}  // namespace

Object Calculator::Fail(const char* fault) {
  if (!fault_) fault_ = fault;
  steps_ = -1;
  return {};
}

const Object::List& Calculator::Items(const Object& object) {
  static const auto& none = *new Object::List;
  if (!object.list()) Fail("it has a number or a string where a list is needed");
  return object.list() && Spend(object.list()->size()) ? *object.list() : none;
}

long double Calculator::Number(const Object& object) {
  if (!object.number()) Fail("it has a list or a string where a number is needed");
  return object.number().value_or(0);
}

Object Calculator::Whole(long double number) {
  return std::abs(number) <= 0x1p64 ? Object(static_cast<Integer>(number)) : Fail(kTooLarge);
}

Object Calculator::OnIntegers(Operation operation, Integer a, Integer b) {
  const auto checked = [&](Integer n) {
    return n >= -kLargest && n <= kLargest ? Object(n) : Fail(kTooLarge);
  };
  const auto times = [&](Integer x, Integer y) {
    return std::abs(1.0 * x * y) > 0x1p65 ? Fail(kTooLarge) : checked(x * y);
  };
  if (b == 0 && operation >= kDivide && operation <= kModulo) return Fail(kByZero);
  if (b < 0 && (operation == kShiftLeft || operation == kShiftRight))
    return Fail("it shifts by a negative count");
  switch (operation) {
    case kAdd:
      return checked(a + b);
    case kSubtract:
      return checked(a - b);
    case kMultiply:
      return times(a, b);
    case kDivide:
      if (std::max({a, -a, b, -b}) <= Integer{1} << 53) return Object(1.0 * a / b);
      return Object(static_cast<double>(1.0L * a / b));
    case kFloorDivide:
    case kModulo: {
      const Integer rest = a % b;
      const bool steps_down = rest != 0 && (rest < 0) != (b < 0);
      return Object(operation == kModulo ? rest + steps_down * b : a / b - steps_down);
    }
    case kPower: {
      if (b < 0) return OnReals(kPower, a, b);
      if (a >= -1 && a <= 1 && b > 2) b = 2 - b % 2;
      Object power(1);
      for (; b > 0 && !fault_; --b) power = times(*power.whole(), a);
      return power;
    }
    case kShiftLeft:
      return times(a, Integer{1} << std::min<Integer>(b, 66));
    case kShiftRight:
      return Object(a >> std::min<Integer>(b, 66));
    case kBitAnd:
      return checked(a & b);
    case kBitOr:
      return checked(a | b);
    case kBitXor:
      return checked(a ^ b);
    default:
      return Fail(kMismatch);
  }
}

Object Calculator::OnReals(Operation operation, double a, double b) {
  if (b == 0 && operation >= kDivide && operation <= kModulo) return Fail(kByZero);
  switch (operation) {
    case kAdd:
      return Object(a + b);
    case kSubtract:
      return Object(a - b);
    case kMultiply:
      return Object(a * b);
    case kDivide:
      return Object(a / b);
    case kFloorDivide:
      return Object(DivideReals(a, b).first);
    case kModulo:
      return Object(DivideReals(a, b).second);
    case kPower: {
      const double power = std::pow(a, b);
      if (std::isfinite(power) || !std::isfinite(a) || !std::isfinite(b)) return Object(power);
      return Fail(a == 0 ? kByZero : "a power is too large, or is not a real number");
    }
    default:
      return Fail(kMismatch);
  }
}

// `like` is b, if that is of a's type.
template <typename Sequence>
Object Calculator::OnSequence(Operation operation, const Sequence& a, const Sequence* like,
                              const Object& b) {
  const Integer size = a.size();
  Sequence result;
  if (operation == kSubscript && b.whole()) {
    const Integer index = *b.whole() + (*b.whole() < 0 ? size : 0);
    if (index < 0 || index >= size) return Fail("an index is out of range");
    if constexpr (std::is_same_v<Sequence, Object::List>) return a[index];
    result.push_back(a[index]);
  } else if (operation == kAdd && like) {
    if (!Spend(size + like->size())) return {};
    for (const Sequence* part : {&a, like}) result.insert(result.end(), part->begin(), part->end());
  } else if (operation == kMultiply && b.whole()) {
    const Integer total = size * std::max<Integer>(*b.whole(), 0);
    if (!Spend(total)) return {};
    while (result.size() < total) result.insert(result.end(), a.begin(), a.end());
  } else {
    return Fail(kMismatch);
  }
  return Object(std::move(result));
}

std::partial_ordering Calculator::Compare(const Object& a, const Object& b, bool ordered) {
  if (a.whole() && b.whole()) return *a.whole() <=> *b.whole();
  if (a.number() && b.number()) return *a.number() <=> *b.number();
  if (a.text() && b.text() && Spend(std::min(a.text()->size(), b.text()->size())))
    return *a.text() <=> *b.text();
  if (a.list() && b.list()) {
    for (size_t i = 0; i < std::min(a.list()->size(), b.list()->size()) && Spend(1); ++i) {
      const auto order = Compare((*a.list())[i], (*b.list())[i], ordered);
      if (std::is_neq(order)) return order;
    }
    return a.list()->size() <=> b.list()->size();
  }
  if (ordered) Fail(kMismatch);
  return std::partial_ordering::unordered;
}

bool Calculator::Contains(const Object& container, const Object& item) {
  if (container.text() && item.text()) {
    return Spend(Integer{container.text()->size()} * item.text()->size()) &&
           container.text()->find(*item.text()) != std::string::npos;
  }
  return std::ranges::any_of(
      Items(container), [&](const Object& each) { return std::is_eq(Compare(each, item, false)); });
}

Object Calculator::Apply(Operation operation, const Object& a, const Object& b) {
  if (operation >= kIn) return Object(Contains(b, a) == (operation == kIn));
  if (operation >= kEqual) {
    const std::partial_ordering order = Compare(a, b, operation >= kLess);
    const bool holds[] = {std::is_eq(order),   std::is_neq(order), std::is_lt(order),
                          std::is_lteq(order), std::is_gt(order),  std::is_gteq(order)};
    return Object(holds[static_cast<int>(operation) - static_cast<int>(kEqual)]);
  }
  if (a.whole() && b.whole()) return OnIntegers(operation, *a.whole(), *b.whole());
  if (a.number() && b.number()) return OnReals(operation, *a.number(), *b.number());
  if (a.list()) return OnSequence(operation, *a.list(), b.list(), b);
  if (a.text()) return OnSequence(operation, *a.text(), b.text(), b);
  return operation == kMultiply ? Apply(kMultiply, b, a) : Fail(kMismatch);
}

}  // namespace hone::custom
