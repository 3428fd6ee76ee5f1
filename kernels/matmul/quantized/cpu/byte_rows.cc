#include "kernels/matmul/quantized/cpu/byte_rows.h"

#include <algorithm>
#include <bit>
#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/matmul/quantized/cpu/byte_rows.cc"
#include "hwy/foreach_target.h"
#include "kernels/backends/cpu/elements-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hone::cpu::HWY_NAMESPACE {
namespace {

template <DType kType>
HWY_INLINE SpanOfA RoundSpan(const Stored<kType>* from, int64_t count, int8_t* to) {
  const hn::RebindToSigned<D> di;
  // As integers, magnitudes keep their order, and NaN is above them all.
  auto top = hn::Set(di, std::bit_cast<int32_t>(0x1p-110f));
  for (int64_t l = 0; l < count; l += Lanes())
    top = hn::Max(top, hn::BitCast(di, hn::Abs(ReadUpTo<kType>(from + l, count - l))));
  const V largest = hn::BitCast(D(), hn::MaxOfLanes(di, top));
  const V factor = Splat(127 / hn::GetLane(largest));
  const hn::Rebind<int8_t, D> bytes;
  auto sum = hn::Zero(di);
  for (int64_t l = 0; l < count; l += Lanes()) {
    const auto codes = hn::NearestInt(hn::Mul(ReadUpTo<kType>(from + l, count - l), factor));
    hn::StoreU(hn::DemoteTo(bytes, codes), bytes, to + l);
    sum = hn::Add(sum, codes);
  }
  if (!std::isfinite(hn::GetLane(largest))) return {NAN};
  return {hn::GetLane(largest) / 127, -hn::GetLane(hn::SumOfLanes(di, sum))};
}

template <DType kType>
HWY_INLINE int32_t CopySpan(const Stored<kType>* from, int64_t count, int8_t* to) {
  const hn::ScalableTag<uint8_t> du;
  const hn::ScalableTag<uint64_t> wide;
  const auto lanes = static_cast<int64_t>(hn::Lanes(du));
  const auto top = hn::Set(du, 0x80);
  auto sums = hn::Zero(wide);
  int64_t l = 0;
  for (; l + lanes <= count; l += lanes) {
    auto codes = hn::LoadU(du, reinterpret_cast<const uint8_t*>(from + l));
    if constexpr (kType == DType::kQasymm8Signed) codes = hn::Xor(codes, top);
    sums = hn::Add(sums, hn::SumsOf8(codes));
    hn::StoreU(hn::Xor(codes, top), du, reinterpret_cast<uint8_t*>(to + l));
  }
  int64_t sum = static_cast<int64_t>(hn::GetLane(hn::SumOfLanes(wide, sums))) - 128 * l;
  for (; l < count; ++l) sum += to[l] = static_cast<int8_t>(from[l] - LowestOf(kType) - 128);
  return static_cast<int32_t>(sum);
}

template <DType kType>
void Row(const RowFormat& given, const std::byte* a, int8_t* bytes, SpanOfA* spans,
         int64_t stride) {
  const RowFormat format = given;
  if (format.depth % 16 != 0) std::fill_n(bytes + format.depth / 16 * 16, 16, 0);
  for (int64_t l = 0, at = 0; l < format.depth; l += format.span, at += stride) {
    const auto* from = reinterpret_cast<const Stored<kType>*>(a) + l;
    const int64_t count = std::min(format.span, format.depth - l);
    SpanOfA span;
    if constexpr (IsFloat(kType)) {
      span = RoundSpan<kType>(from, count, bytes + l);
    } else {
      span = {format.scale, -CopySpan<kType>(from, count, bytes + l)};
    }
    span.start = span.negated_sum * format.zero_offset;
    spans[at] = span;
  }
}

void WidenBytes(const int8_t* bytes, int64_t count, std::byte* wide) {
  using Narrow = int8_t __attribute__((vector_size(16)));
  using Wide = int16_t __attribute__((vector_size(32)));
  for (int64_t l = 0; l < count; l += 16) {
    Narrow x;
    std::memcpy(&x, bytes + l, sizeof x);
    x = __builtin_shufflevector(x, x, 0, 2, 1, 3, 4, 6, 5, 7, 8, 10, 9, 11, 12, 14, 13, 15);
    const Wide y = __builtin_convertvector(x, Wide);
    std::memcpy(wide + 2 * l, &y, sizeof y);
  }
}

template <DType kType>
void Requantize(const Quantization& out, const float* values, int64_t count, std::byte* codes) {
  const auto zero = static_cast<float>(out.zero_point);
  const V factor = Splat(static_cast<float>(1 / out.scale));
  const V low = Splat(LowestOf(kType) - zero), high = Splat(HighestOf(kType) - zero);
  for (int64_t j = 0; j < count; j += Lanes()) {
    const V steps = hn::Clamp(hn::Mul(hn::LoadU(D(), values + j), factor), low, high);
    WriteUpTo<kType>(hn::Add(hn::Add(steps, Splat(kRounder)), Splat(zero)),
                     reinterpret_cast<Stored<kType>*>(codes) + j, count - j);
  }
}

}  // namespace

ByteRowKernels MakeByteRowKernels(DType dtype) {
  using enum DType;
  if (dtype == kQasymm8) return {&Row<kQasymm8>, &WidenBytes, &Requantize<kQasymm8>};
  if (dtype == kQasymm8Signed)
    return {&Row<kQasymm8Signed>, &WidenBytes, &Requantize<kQasymm8Signed>};
  return {dtype == kF32 ? &Row<kF32> : dtype == kF16 ? &Row<kF16> : &Row<kBf16>, &WidenBytes};
}

}  // namespace hone::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hone::cpu {

ByteRowKernels ByteRowKernelsFor(Isa isa, DType dtype) {
  return HONE_CPU_FOR_ISA(isa, MakeByteRowKernels)(dtype);
}

}  // namespace hone::cpu
#endif
