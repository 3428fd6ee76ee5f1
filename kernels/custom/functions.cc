// The functions that an expression may call.

#include <algorithm>
#include <cmath>

#include "kernels/custom/calculator.h"

namespace hone::custom {
namespace {

using Arguments = absl::Span<const Object>;

Object RangeOf(Calculator& c, Arguments given) {
  if (!std::ranges::all_of(given, &Object::whole)) return c.Fail("range takes integers");
  const Integer start = given.size() > 1 ? *given[0].whole() : 0;
  const Integer span = *given[given.size() > 1].whole() - start;
  const Integer step = given.size() > 2 ? *given[2].whole() : 1;
  if (step == 0) return c.Fail("a range has the step 0");
  const Integer count = std::max<Integer>((span + step - (step > 0 ? 1 : -1)) / step, 0);
  if (!c.Spend(count)) return {};
  Object::List items;
  for (Integer i = 0; i < count; ++i) items.emplace_back(start + i * step);
  return Object(std::move(items));
}

template <Operation kBeats>
Object Extreme(Calculator& c, Arguments given) {
  const Arguments items = given.size() == 1 ? c.Items(given[0]) : given;
  if (items.empty()) return c.Fail("min or max has an empty list");
  Object best = items[0];
  for (const Object& item : items.subspan(1)) {
    if (c.Apply(kBeats, item, best).is_true()) best = item;
  }
  return best;
}

Object Total(Calculator& c, Arguments given) {
  Object sum;
  for (const Object& item : c.Items(given[0])) sum = c.Apply(Operation::kAdd, sum, item);
  return sum;
}

// Of numbers alone, since sorting needs an order with no surprises.
Object Sorted(Calculator& c, Arguments given) {
  Object::List items = c.Items(given[0]);
  for (const Object& item : items) {
    if (std::isnan(c.Number(item))) c.Fail("it sorts a NaN");
  }
  if (!c.fault()) std::ranges::stable_sort(items, {}, &Object::number);
  return Object(std::move(items));
}

Object PlaceOf(Calculator& c, Arguments given) {
  const Object::List& items = c.Items(given[0]);
  const auto found = std::ranges::find_if(
      items, [&](const Object& item) { return std::is_eq(c.Compare(item, given[1], false)); });
  return found == items.end() ? c.Fail("index finds no such item") : Object(found - items.begin());
}

Object Length(Calculator& c, Arguments given) {
  return Object(given[0].text() ? given[0].text()->size() : c.Items(given[0]).size());
}

Object Size(Calculator& c, Arguments given) {
  const long double size = std::abs(c.Number(given[0]));
  return given[0].whole() ? c.Whole(size) : Object(static_cast<double>(size));
}

Object AsList(Calculator& c, Arguments given) { return Object(c.Items(given[0])); }

template <long double (*kRound)(long double)>
Object Rounded(Calculator& c, Arguments given) {
  return c.Whole(kRound(c.Number(given[0])));
}

template <double (*kFunction)(double)>
Object OfReal(Calculator& c, Arguments given) {
  const double result = kFunction(static_cast<double>(c.Number(given[0])));
  return std::isfinite(result) ? Object(result) : c.Fail("a function has no finite value there");
}

double Itself(double x) { return x; }

constexpr Calculator::Function kFunctions[] = {
    {"range", 1, 3, RangeOf},
    {"list", 1, 1, AsList},
    {"tuple", 1, 1, AsList},
    {"sorted", 1, 1, Sorted},
    {"len", 1, 1, Length},
    {"min", 1, SIZE_MAX, Extreme<Operation::kLess>},
    {"max", 1, SIZE_MAX, Extreme<Operation::kGreater>},
    {"sum", 1, 1, Total},
    {"all", 1, 1,
     [](Calculator& c, Arguments given) {
       return Object(std::ranges::all_of(c.Items(given[0]), &Object::is_true));
     }},
    {"any", 1, 1,
     [](Calculator& c, Arguments given) {
       return Object(std::ranges::any_of(c.Items(given[0]), &Object::is_true));
     }},
    {"abs", 1, 1, Size},
    {"pow", 2, 2,
     [](Calculator& c, Arguments given) { return c.Apply(Operation::kPower, given[0], given[1]); }},
    {"bool", 1, 1, [](Calculator&, Arguments given) { return Object(given[0].is_true()); }},
    {"float", 1, 1, OfReal<Itself>},
    {"int", 1, 1, Rounded<truncl>},
    {"round", 1, 1, Rounded<nearbyintl>},
    {"ceil", 1, 1, Rounded<ceill>},
    {"floor", 1, 1, Rounded<floorl>},
    {"sqrt", 1, 1, OfReal<sqrt>},
    {"log2", 1, 1, OfReal<log2>},
    {"sin", 1, 1, OfReal<sin>},
    {"cos", 1, 1, OfReal<cos>},
    {".index", 2, 2, PlaceOf},
};

}  // namespace

absl::Span<const Calculator::Function> Calculator::Functions() { return kFunctions; }

}  // namespace hone::custom
