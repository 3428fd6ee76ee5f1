#include "client/tensor.h"

#include <cmath>
#include <cstring>

#include "gtest/gtest.h"

namespace hone::client {
namespace {

template <typename T>
NpyArray ArrayOf(NpyType type, const std::vector<T>& values) {
  return {type,
          {std::ssize(values)},
          std::string(reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T))};
}

template <typename To, typename From>
std::vector<To> Convert(NpyType type, const std::vector<From>& values, v1::DType dtype) {
  const std::string data = ToTensor(ArrayOf(type, values), dtype).value().data();
  std::vector<To> result(data.size() / sizeof(To));
  std::memcpy(result.data(), data.data(), data.size());
  return result;
}

// By IEEE 754's definition, with the first pattern of infinity read as the next power of two.
double HalfValue(int bits) {
  return bits < 0x400 ? bits * 0x1p-24
                      : (1 + (bits & 0x3FF) / 1024.0) * std::pow(2, (bits >> 10) - 15);
}

TEST(Tensor, F16IsRoundedOnceToNearestEvenAtEveryBoundary) {
  std::vector<double> values;
  std::vector<uint16_t> expected;
  for (uint16_t low = 0; low < 0x7C00; ++low) {
    const uint16_t high = low + 1, even = low % 2 == 0 ? low : high;
    const double middle = (HalfValue(low) + HalfValue(high)) / 2;
    values.insert(values.end(), {HalfValue(low), std::nextafter(middle, 0), middle,
                                 std::nextafter(middle, INFINITY), -middle});
    expected.insert(expected.end(), {low, low, even, high, static_cast<uint16_t>(0x8000 | even)});
  }
  EXPECT_TRUE(Convert<uint16_t>(NpyType::kFloat64, values, v1::DTYPE_F16) == expected);
}

TEST(Tensor, F16KeepsSpecialValues) {
  EXPECT_EQ(
      Convert<uint16_t>(NpyType::kFloat32,
                        std::vector{INFINITY, -INFINITY, NAN, -0.0f, 1e30f, 1e-30f}, v1::DTYPE_F16),
      (std::vector<uint16_t>{0x7C00, 0xFC00, 0x7E00, 0x8000, 0x7C00, 0}));
}

TEST(Tensor, F16WidensExactly) {
  std::vector<uint16_t> halves;
  std::vector<float> expected;
  for (uint16_t bits = 0; bits <= 0x7C00; ++bits) {
    const float value = bits == 0x7C00 ? INFINITY : HalfValue(bits);
    halves.insert(halves.end(), {bits, static_cast<uint16_t>(bits | 0x8000)});
    expected.insert(expected.end(), {value, -value});
  }
  EXPECT_TRUE(Convert<float>(NpyType::kFloat16, halves, v1::DTYPE_F32) == expected);
  EXPECT_TRUE(std::isnan(
      Convert<float>(NpyType::kFloat16, std::vector<uint16_t>{0x7C01}, v1::DTYPE_F32)[0]));
}

TEST(Tensor, Bf16IsRoundedToNearestEvenAndKeepsNan) {
  const std::vector<uint32_t> floats = {0x3F807FFF, 0x3F808000, 0x3F808001, 0x3F818000,
                                        0x7F7FFFFF, 0xFF800000, 0x7F800001, 0x7FFFFFFF};
  EXPECT_EQ(
      Convert<uint16_t>(NpyType::kFloat32, floats, v1::DTYPE_BF16),
      (std::vector<uint16_t>{0x3F80, 0x3F80, 0x3F81, 0x3F82, 0x7F80, 0xFF80, 0x7FC0, 0x7FFF}));
}

TEST(Tensor, IntegersConvertWithOneRounding) {
  // By way of float64 this would land on a tie, and round down.
  const int64_t past_a_tie = (int64_t{1} << 60) + (int64_t{1} << 36) + 1;
  EXPECT_EQ(Convert<float>(NpyType::kInt64, std::vector<int64_t>{-3, past_a_tie}, v1::DTYPE_F32),
            (std::vector{-3.0f, 0x1.000002p60f}));
  EXPECT_EQ(Convert<float>(NpyType::kUint8, std::vector<uint8_t>{200}, v1::DTYPE_F32)[0], 200);
  EXPECT_EQ(Convert<float>(NpyType::kInt16, std::vector<int16_t>{-200}, v1::DTYPE_F32)[0], -200);
}

TEST(Tensor, Bf16ComesBackAsFloat32) {
  const NpyArray array = ArrayOf(NpyType::kFloat32, std::vector{1.5f, -0x1p-100f});
  EXPECT_EQ(ToArray(ToTensor(array, v1::DTYPE_BF16).value()), array);
}

TEST(Tensor, QuantizedTypesTakeOnlyTheirOwnStorage) {
  const NpyArray array = ArrayOf(NpyType::kInt8, std::vector<int8_t>{-128, 127});
  EXPECT_EQ(ToArray(ToTensor(array, v1::DTYPE_QS8).value()), array);
  EXPECT_EQ(ToTensor(array, v1::DTYPE_QASYMM8).status().message(),
            "DTYPE_QASYMM8 needs an array of uint8, not int8");
}

}  // namespace
}  // namespace hone::client
