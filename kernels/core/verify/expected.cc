#include "kernels/core/verify/expected.h"

#include <cmath>

#include "absl/strings/str_format.h"

namespace hone {

bool Expected::Accepts(double got) const {
  if (std::isnan(got)) return std::isnan(value) || may_be_nan;
  if (std::isinf(got)) return got == value || (may_overflow && (got > 0) == (value > 0));
  return std::abs(got - value) <= allowed;
}

Expected Stored(DType dtype, double value, double allowed) {
  if (!IsFloat(dtype)) return {value, allowed};
  struct Format {
    double relative, absolute, overflow;
  };
  constexpr Format kFormats[] = {
      {2e-7, 1e-30, 0x1.ffffffp127}, {5e-4, 6e-8, 65520}, {4e-3, 1e-30, 0x1.ffp127}};
  const Format& format = kFormats[static_cast<int>(dtype)];
  if (!std::isfinite(value)) return {value, 0};
  if (std::abs(value) - allowed >= format.overflow) return {std::copysign(HUGE_VAL, value), 0};
  return {value, allowed + format.relative * std::abs(value) + format.absolute,
          std::abs(value) + allowed >= format.overflow};
}

absl::Status Compare(DType dtype, absl::Span<const Expected> expected, const Bytes& output) {
  int64_t wrong = 0, first = 0;
  for (int64_t i = 0; i < std::ssize(expected); ++i) {
    if (!expected[i].Accepts(LoadElement(dtype, output.data(), i)) && wrong++ == 0) first = i;
  }
  if (wrong == 0) return absl::OkStatus();
  return absl::DataLossError(absl::StrFormat(
      "%d of %d elements are wrong; element %d is %.9g, but should be %.9g within %.3g", wrong,
      expected.size(), first, LoadElement(dtype, output.data(), first), expected[first].value,
      expected[first].allowed));
}

}  // namespace hone
