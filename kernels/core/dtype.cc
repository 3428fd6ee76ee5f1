#include "kernels/core/dtype.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "absl/strings/strip.h"
#include "absl/types/span.h"
#include "base/status.h"
#include "base/words.h"

namespace hone {
namespace {

float HalfToFloat(uint16_t bits) {
  const uint32_t sign = uint32_t{bits & 0x8000u} << 16;
  const uint32_t rest = uint32_t{bits & 0x7fffu} << 13;
  if ((bits & 0x7c00) == 0x7c00) return std::bit_cast<float>(sign | 0x7f800000 | rest);
  // The multiplication moves the exponent's bias, and normalises a subnormal on the way.
  return std::bit_cast<float>(sign | rest) * 0x1p112f;
}

uint16_t FloatToHalf(float value) {
  const uint16_t sign = std::signbit(value) ? 0x8000 : 0;
  const float size = std::abs(value);
  if (std::isnan(value)) return sign | 0x7e00;
  if (size >= 65520) return sign | 0x7c00;
  if (size < 0x1p-14f) return sign | static_cast<uint16_t>(std::nearbyint(size * 0x1p24f));
  const uint32_t bits = std::bit_cast<uint32_t>(size) - (112u << 23);
  return sign | ((bits + 0xfff + (bits >> 13 & 1)) >> 13);
}

uint16_t FloatToBfloat(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  return std::isnan(value) ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

}  // namespace

absl::StatusOr<DType> ParseDType(absl::string_view name, DType last) {
  // As NumPy, PyTorch and papers write them.
  constexpr std::pair<const char*, DType> kOtherNames[] = {
      {"float32", DType::kF32}, {"fp32", DType::kF32}, {"float16", DType::kF16},
      {"fp16", DType::kF16},    {"half", DType::kF16}, {"bfloat16", DType::kBf16}};
  for (const auto& [other, dtype] : kOtherNames) {
    if (absl::StripPrefix(name, "torch.") == other) return dtype;
  }
  const absl::Span<const DTypeFacts> known(kDTypes, static_cast<int>(last) + 1);
  const DTypeFacts* found = std::ranges::find(known, name, &DTypeFacts::name);
  if (found != known.end()) return static_cast<DType>(found - kDTypes);
  return InvalidArgument("unknown dtype '", name, "'; choose from ", JoinNames(known));
}

double LoadElement(DType dtype, const void* data, int64_t index) {
  switch (dtype) {
    case DType::kF32:
      return static_cast<const float*>(data)[index];
    case DType::kF16:
      return HalfToFloat(static_cast<const uint16_t*>(data)[index]);
    case DType::kBf16:
      return std::bit_cast<float>(uint32_t{static_cast<const uint16_t*>(data)[index]} << 16);
    case DType::kI32:
      return static_cast<const int32_t*>(data)[index];
    case DType::kQs16:
      return static_cast<const int16_t*>(data)[index];
    default:
      return LowestOf(dtype) < 0 ? static_cast<const int8_t*>(data)[index]
                                 : static_cast<const uint8_t*>(data)[index];
  }
}

void StoreElement(DType dtype, double value, void* data, int64_t index) {
  const auto single = static_cast<float>(value);
  if (dtype == DType::kF32) {
    static_cast<float*>(data)[index] = single;
  } else if (IsFloat(dtype)) {
    static_cast<uint16_t*>(data)[index] =
        dtype == DType::kF16 ? FloatToHalf(single) : FloatToBfloat(single);
  } else {
    const auto stored = static_cast<int>(
        std::fmin(std::fmax(std::nearbyint(value), LowestOf(dtype)), HighestOf(dtype)));
    std::memcpy(static_cast<std::byte*>(data) + index * SizeOf(dtype), &stored, SizeOf(dtype));
  }
}

}  // namespace hone
