#include "kernels/core/shape.h"

#include <functional>
#include <numeric>

#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/status.h"

namespace hone {

absl::Status CheckShape(absl::string_view name, const Shape& shape, int max_rank) {
  if (std::ssize(shape) > max_rank) {
    return InvalidArgument(name, " has rank ", shape.size(), ", and the limit is ", max_rank);
  }
  int64_t product = 1;
  for (int64_t size : shape) {
    if (size < 0) {
      return InvalidArgument(name, " is ", FormatShape(shape), ", but sizes cannot be negative");
    }
    if (size > kMaxElements / product) {
      return InvalidArgument(name, " is ", FormatShape(shape),
                             ", which passes the limit of 2^48 elements");
    }
    if (size > 0) product *= size;
  }
  return absl::OkStatus();
}

int64_t ElementCount(const Shape& shape) {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies<>());
}

std::string FormatShape(const Shape& shape) {
  return shape.empty() ? "scalar" : absl::StrJoin(shape, "x");
}

absl::StatusOr<Shape> ParseShape(absl::string_view text) {
  Shape shape;
  if (text == "scalar") return shape;
  for (absl::string_view part : absl::StrSplit(text, absl::ByAnyChar("xX"))) {
    if (!absl::SimpleAtoi(part, &shape.emplace_back()) || shape.back() < 0) {
      return InvalidArgument("'", text,
                             "' is not a shape; write sizes joined by x, such as 64x1000");
    }
  }
  return shape;
}

}  // namespace hone
