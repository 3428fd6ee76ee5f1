// Prints the value of the expression on each line of its input, for expressions_test.py.

#include <iostream>
#include <string>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "kernels/custom/expression.h"

namespace hone::custom {
namespace {

std::string Written(const Object& value) {
  if (value.whole()) return absl::StrFormat("%.0Lf", *value.number());
  if (value.real()) return absl::StrFormat("float.fromhex('%a')", *value.real());
  if (value.text()) return "'" + *value.text() + "'";
  const auto append = [](std::string* out, const Object& item) { *out += Written(item); };
  return "[" + absl::StrJoin(*value.list(), ", ", append) + "]";
}

std::string Answer(const std::string& line) {
  const Object values[] = {Object(12), Object(-5), Object(Object::List{Object(500), Object(300)})};
  const auto expression = Expression::Parse(line, {"a", "b", "ProblemSize"});
  const absl::StatusOr<Object> value =
      expression.ok() ? expression->Evaluate([&](size_t name) { return values[name]; })
                      : expression.status();
  return value.ok() ? Written(*value) : "! " + std::string(value.status().message());
}

}  // namespace
}  // namespace hone::custom

int main() {
  for (std::string line; std::getline(std::cin, line);)
    std::cout << hone::custom::Answer(line) << "\n";
}
