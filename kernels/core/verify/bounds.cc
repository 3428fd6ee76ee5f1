#include "kernels/core/verify/bounds.h"

#include <cmath>
#include <numeric>

#include "absl/strings/str_format.h"
#include "base/status.h"
#include "kernels/core/verify/elements.h"

namespace hone::verify {

Bounds::Bounds(DType dtype, const Layout& layout)
    : dtype_(dtype),
      layout_(layout),
      low_(layout.groups * layout.period * layout.length),
      high_(low_.size()),
      may_be_nan_(low_.size()) {}

void Bounds::Set(int64_t index, const Expected& expected) {
  low_[index] = static_cast<float>(expected.value - expected.allowed);
  high_[index] = static_cast<float>(expected.value + expected.allowed);
  may_be_nan_[index] = expected.may_be_nan || std::isnan(expected.value);
  if (expected.may_overflow) {
    (expected.value > 0 ? high_ : low_)[index] = std::copysign(INFINITY, expected.value);
  }
}

absl::Status Bounds::Check(const Buffer& output) const {
  int64_t rows = layout_.groups * layout_.rows;

  // Like rows of like alignment mostly get the same bits. If the device finds that they all did,
  // only the first few need to be read.
  constexpr int64_t kWidestAccess = 16;
  const int64_t row_bytes = layout_.length * SizeOf(dtype_);
  const int64_t cycle = layout_.period * kWidestAccess / std::gcd(kWidestAccess, row_bytes);
  if (layout_.groups == 1 && cycle < rows) {
    HONE_ASSIGN_OR_RETURN(bool repeats,
                          output.Equals(cycle * row_bytes, output, 0, (rows - cycle) * row_bytes));
    if (repeats) rows = cycle;
  }
  const auto check_row = [this](int64_t row, absl::Span<const float> values) {
    const int64_t like = row / layout_.rows * layout_.period + row % layout_.rows % layout_.period;
    const float* low = &low_[like * layout_.length];
    const float* high = &high_[like * layout_.length];
    for (size_t i = 0; i < values.size(); ++i) {
      if (values[i] >= low[i] && values[i] <= high[i]) continue;
      if (std::isnan(values[i]) && may_be_nan_[like * layout_.length + i]) continue;
      return WrongElement(row * layout_.length + i, values[i], std::midpoint(low[i], high[i]));
    }
    return absl::OkStatus();
  };
  return CheckRows(output, dtype_, rows, layout_.length, check_row);
}

absl::Status WrongElement(int64_t index, double got, double want) {
  return DataLoss(absl::StrFormat("element %d is %.7g, not %.7g", index, got, want));
}

}  // namespace hone::verify
