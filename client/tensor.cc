#include "client/tensor.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <optional>
#include <utility>

#include "base/status.h"

namespace hone::client {
namespace {

struct Half {
  explicit operator double() const {
    const int exponent = bits >> 10 & 0x1F;
    const int fraction = bits & 0x3FF;
    double size =
        std::ldexp(exponent == 0 ? fraction : 0x400 + fraction, std::max(exponent, 1) - 25);
    if (exponent == 0x1F) size = fraction == 0 ? INFINITY : NAN;
    return bits & 0x8000 ? -size : size;
  }
  explicit operator float() const { return static_cast<float>(static_cast<double>(*this)); }

  uint16_t bits;
};

struct Bfloat {
  explicit operator float() const { return std::bit_cast<float>(uint32_t{bits} << 16); }
  explicit operator double() const { return static_cast<float>(*this); }

  uint16_t bits;
};

uint16_t RoundToHalf(double value) {
  const uint16_t sign = std::signbit(value) ? 0x8000 : 0;
  const double size = std::abs(value);
  if (std::isnan(value)) return sign | 0x7E00;
  if (size >= 65520) return sign | 0x7C00;
  // Adding a number whose last place is f16's makes the hardware round, once. What is left counts
  // those places, and a carry out of the fraction steps the exponent by itself.
  const int64_t exponent = std::max<int64_t>((std::bit_cast<int64_t>(size) >> 52) - 1023, -14);
  const int64_t rounder = (exponent + 42 + 1023) << 52;
  const int64_t places = std::bit_cast<int64_t>(size + std::bit_cast<double>(rounder)) - rounder;
  return sign | (((exponent + 14) << 10) + places);
}

uint16_t RoundToBf16(float value) {
  const uint32_t bits = std::bit_cast<uint32_t>(value);
  if (std::isnan(value)) return bits >> 16 | 0x40;
  return (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}

template <typename From, typename Convert>
std::string MapElements(const std::string& data, Convert convert) {
  using To = decltype(convert(From()));
  const size_t count = data.size() / sizeof(From);
  std::string result(count * sizeof(To), '\0');
  for (size_t i = 0; i < count; ++i) {
    From from;
    std::memcpy(&from, &data[i * sizeof(From)], sizeof(From));
    const To to = convert(from);
    std::memcpy(&result[i * sizeof(To)], &to, sizeof(To));
  }
  return result;
}

template <typename From, typename To>
std::optional<std::string> Narrow(const std::string& data) {
  bool fits = true;
  std::string result = MapElements<From>(data, [&](From x) {
    fits = fits && std::in_range<To>(x);
    return static_cast<To>(x);
  });
  return fits ? std::optional(std::move(result)) : std::nullopt;
}

// Nothing if the conversion would lose more than rounding.
template <typename From>
std::optional<std::string> ConvertElements(const std::string& data, v1::DType dtype) {
  if constexpr (std::is_integral_v<From>) {
    if (dtype == v1::DTYPE_U8) return Narrow<From, uint8_t>(data);
    if (dtype == v1::DTYPE_I8) return Narrow<From, int8_t>(data);
    if (dtype == v1::DTYPE_I32) return Narrow<From, int32_t>(data);
    if (dtype == v1::DTYPE_I16) return Narrow<From, int16_t>(data);
    if (dtype == v1::DTYPE_U16) return Narrow<From, uint16_t>(data);
    if (dtype == v1::DTYPE_U32) return Narrow<From, uint32_t>(data);
    if (dtype == v1::DTYPE_I64) return Narrow<From, int64_t>(data);
    if (dtype == v1::DTYPE_U64) return Narrow<From, uint64_t>(data);
  }
  if (dtype == v1::DTYPE_F64) {
    return MapElements<From>(data, [](From x) { return static_cast<double>(x); });
  }
  if (dtype == v1::DTYPE_F16) {
    return MapElements<From>(data, [](From x) { return RoundToHalf(static_cast<double>(x)); });
  }
  if (dtype == v1::DTYPE_BF16) {
    return MapElements<From>(data, [](From x) { return RoundToBf16(static_cast<float>(x)); });
  }
  if (dtype != v1::DTYPE_F32) return std::nullopt;
  return MapElements<From>(data, [](From x) { return static_cast<float>(x); });
}

std::optional<std::string> ConvertArray(const NpyArray& array, v1::DType dtype) {
  // In the order of NpyType.
  constexpr std::optional<std::string> (*kByType[])(const std::string&, v1::DType) = {
      ConvertElements<Half>,    ConvertElements<float>,    ConvertElements<double>,
      ConvertElements<uint8_t>, ConvertElements<int8_t>,   ConvertElements<int16_t>,
      ConvertElements<int32_t>, ConvertElements<int64_t>,  ConvertElements<uint8_t>,
      ConvertElements<Bfloat>,  ConvertElements<uint16_t>, ConvertElements<uint32_t>,
      ConvertElements<uint64_t>};
  return kByType[static_cast<int>(array.type)](array.data, dtype);
}

}  // namespace

NpyType StorageOf(v1::DType dtype) {
  using enum NpyType;
  // In the order of DType.
  constexpr NpyType kStorage[] = {kFloat32, kFloat32, kFloat16, kFloat32, kUint8,  kInt8,
                                  kInt8,    kInt16,   kBool,    kUint8,   kInt8,   kInt32,
                                  kInt16,   kUint16,  kUint32,  kInt64,   kUint64, kFloat64};
  static_assert(std::size(kStorage) == v1::DType_ARRAYSIZE);
  return v1::DType_IsValid(dtype) ? kStorage[dtype] : kFloat32;
}

absl::StatusOr<v1::Tensor> ToTensor(NpyArray array, v1::DType dtype) {
  v1::Tensor tensor;
  tensor.set_dtype(dtype);
  tensor.mutable_shape()->Assign(array.shape.begin(), array.shape.end());
  if (array.type == StorageOf(dtype) && dtype != v1::DTYPE_BF16) {
    tensor.set_data(std::move(array.data));
  } else if (std::optional<std::string> converted = ConvertArray(array, dtype)) {
    tensor.set_data(*std::move(converted));
  } else {
    return InvalidArgument(v1::DType_Name(dtype), " needs an array of ", NameOf(StorageOf(dtype)),
                           ", not ", NameOf(array.type));
  }
  return tensor;
}

NpyArray ToArray(v1::Tensor tensor) {
  NpyArray array{StorageOf(tensor.dtype()),
                 {tensor.shape().begin(), tensor.shape().end()},
                 std::move(*tensor.mutable_data())};
  if (tensor.dtype() == v1::DTYPE_BF16) {
    array.data = MapElements<uint16_t>(array.data, [](uint16_t x) { return uint32_t{x} << 16; });
  }
  return array;
}

}  // namespace hone::client
