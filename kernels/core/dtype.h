// Element types, and scalar conversion to and from them.

#ifndef HONE_KERNELS_CORE_DTYPE_H_
#define HONE_KERNELS_CORE_DTYPE_H_

#include <cstddef>
#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace hone {

// Floats, then quantized types, whose integers stand for real numbers, then plain integers. Those
// after kI32 are for users' kernels alone, and have no LowestOf, LoadElement or StoreElement.
enum class DType {
  kF32,
  kF16,
  kBf16,
  kQasymm8,
  kQasymm8Signed,
  kQs8,
  kQs16,
  kBool,
  kU8,
  kI8,
  kI32,
  kI16,
  kU16,
  kU32,
  kI64,
  kU64,
  kF64
};

struct DTypeFacts {
  absl::string_view name;
  absl::string_view storage;  // NumPy's name for what holds an element
  int size = 0;
  int lowest = 0;  // of an integer type's stored values
  int highest = 0;
  absl::string_view meaning;  // the attribute without which a quantized type's data means nothing
};
inline constexpr DTypeFacts kDTypes[] = {
    {"f32", "float32", 4},
    {"f16", "float16", 2},
    {"bf16", "bfloat16", 2},
    {"qasymm8", "uint8", 1, 0, 255, "scale"},
    {"qasymm8_signed", "int8", 1, -128, 127, "scale"},
    {"qs8", "int8", 1, -128, 127, "frac-bits"},
    {"qs16", "int16", 2, -32768, 32767, "frac-bits"},
    {"bool", "bool", 1, 0, 1},
    {"u8", "uint8", 1, 0, 255},
    {"i8", "int8", 1, -128, 127},
    {"i32", "int32", 4, INT32_MIN, INT32_MAX},
    {"i16", "int16", 2},
    {"u16", "uint16", 2},
    {"u32", "uint32", 4},
    {"i64", "int64", 8},
    {"u64", "uint64", 8},
    {"f64", "float64", 8},
};

constexpr const DTypeFacts& FactsOf(DType dtype) { return kDTypes[static_cast<int>(dtype)]; }
constexpr bool IsFloat(DType dtype) { return dtype <= DType::kBf16 || dtype == DType::kF64; }
constexpr int SizeOf(DType dtype) { return FactsOf(dtype).size; }
constexpr int LowestOf(DType dtype) { return FactsOf(dtype).lowest; }
constexpr int HighestOf(DType dtype) { return FactsOf(dtype).highest; }
constexpr absl::string_view NameOf(DType dtype) { return FactsOf(dtype).name; }
// Among those up to `last`.
absl::StatusOr<DType> ParseDType(absl::string_view name, DType last = DType::kI32);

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
