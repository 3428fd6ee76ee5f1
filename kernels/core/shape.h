// Tensor shapes in NumPy order.

#ifndef HONE_KERNELS_CORE_SHAPE_H_
#define HONE_KERNELS_CORE_SHAPE_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace hone {

using Shape = std::vector<int64_t>;

inline constexpr int kMaxRank = 6;
inline constexpr int64_t kMaxElements = int64_t{1} << 48;

// Refuses a negative size, a rank above `max_rank`, or non-zero sizes whose product passes
// kMaxElements. After it, no product of some of the sizes overflows. `name` labels the error.
absl::Status CheckShape(absl::string_view name, const Shape& shape, int max_rank = kMaxRank);

int64_t ElementCount(const Shape& shape);

// "64x1000", or "scalar" for rank 0.
std::string FormatShape(const Shape& shape);
absl::StatusOr<Shape> ParseShape(absl::string_view text);

constexpr int64_t CeilDiv(int64_t value, int64_t step) { return (value + step - 1) / step; }
constexpr int64_t RoundUp(int64_t value, int64_t step) { return CeilDiv(value, step) * step; }

}  // namespace hone

#endif  // HONE_KERNELS_CORE_SHAPE_H_
