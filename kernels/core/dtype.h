// Element types, and scalar conversion to and from them.

#ifndef HONE_KERNELS_CORE_DTYPE_H_
#define HONE_KERNELS_CORE_DTYPE_H_

#include <cstddef>
#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace hone {

enum class DType { kF32, kF16, kBf16, kQasymm8, kQasymm8Signed, kQs8, kQs16 };

inline constexpr DType kAllDTypes[] = {DType::kF32,     DType::kF16,           DType::kBf16,
                                       DType::kQasymm8, DType::kQasymm8Signed, DType::kQs8,
                                       DType::kQs16};

constexpr bool IsFloat(DType dtype) { return dtype <= DType::kBf16; }

constexpr int SizeOf(DType dtype) {
  if (dtype == DType::kF32) return 4;
  return IsFloat(dtype) || dtype == DType::kQs16 ? 2 : 1;
}

// The range of an integer type's stored values.
constexpr int LowestOf(DType dtype) {
  return dtype == DType::kQasymm8 ? 0 : -(1 << (8 * SizeOf(dtype) - 1));
}
constexpr int HighestOf(DType dtype) { return LowestOf(dtype) + (1 << (8 * SizeOf(dtype))) - 1; }

absl::string_view NameOf(DType dtype);
absl::StatusOr<DType> ParseDType(absl::string_view name);

// A stored integer q means scale * (q - zero_point).
struct Quantization {
  double scale = 1;
  int zero_point = 0;
};

// A dense row-major tensor's elements in host memory.
using Bytes = std::vector<std::byte>;

// Element `index` of `data`. An integer is returned as stored, without its quantization.
double LoadElement(DType dtype, const void* data, int64_t index);

// Rounds to nearest even, by way of f32. Integers saturate.
void StoreElement(DType dtype, double value, void* data, int64_t index);

}  // namespace hone

#endif  // HONE_KERNELS_CORE_DTYPE_H_
