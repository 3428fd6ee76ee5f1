// Loads and stores that convert between each stored type and f32 in registers. They need only the
// alignment of an element, and touch no byte beyond those asked for.

#if defined(HONE_KERNELS_BACKENDS_CPU_ELEMENTS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef HONE_KERNELS_BACKENDS_CPU_ELEMENTS_INL_H_
#undef HONE_KERNELS_BACKENDS_CPU_ELEMENTS_INL_H_
#else
#define HONE_KERNELS_BACKENDS_CPU_ELEMENTS_INL_H_
#endif

#include <cstdint>
#include <cstring>
#include <tuple>

#include "hwy/cache_control.h"
#include "hwy/highway.h"
#include "kernels/core/dtype.h"

HWY_BEFORE_NAMESPACE();
namespace hone::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using D = hn::ScalableTag<float>;
using V = hn::Vec<D>;

inline constexpr int64_t kMaxLanes = hn::MaxLanes(D());

inline constexpr bool kFused = HWY_NATIVE_FMA && HWY_TARGET != HWY_BASELINE_SCALAR;

HWY_INLINE int64_t Lanes() { return static_cast<int64_t>(hn::Lanes(D())); }
HWY_INLINE V Splat(float value) { return hn::Set(D(), value); }

// In the order of DType. The half-precision types are their bits.
template <DType kType>
using Stored =
    std::tuple_element_t<static_cast<int>(kType),
                         std::tuple<float, uint16_t, uint16_t, uint8_t, int8_t, int8_t, int16_t>>;

template <DType kType, class Tag>
using StoredTag = hn::Rebind<Stored<kType>, Tag>;

// Highway's own f16 conversion mishandles special values where the processor has none.
inline constexpr bool kNativeHalf =
    HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3 || HWY_ARCH_ARM_A64;

template <DType kType, class Tag>
HWY_INLINE hn::Vec<Tag> Widen(Tag d, hn::Vec<StoredTag<kType, Tag>> stored) {
  const hn::RebindToSigned<Tag> di;
  if constexpr (kType == DType::kF32) {
    return stored;
  } else if constexpr (kType == DType::kBf16) {
    return hn::BitCast(d, hn::ShiftLeft<16>(hn::PromoteTo(di, stored)));
  } else if constexpr (kType != DType::kF16) {
    return hn::ConvertTo(d, hn::PromoteTo(di, stored));
  } else if constexpr (kNativeHalf) {
    return hn::PromoteTo(d, hn::BitCast(hn::Rebind<hwy::float16_t, Tag>(), stored));
  } else {
    const auto bits = hn::PromoteTo(di, stored);
    const auto magnitude = hn::And(bits, hn::Set(di, 0x7FFF));
    const auto shifted = hn::ShiftLeft<13>(magnitude);
    const auto normal = hn::Add(shifted, hn::Set(di, 112 << 23));
    const auto special = hn::Or(shifted, hn::Set(di, 0x7F800000));
    const auto subnormal = hn::Mul(hn::ConvertTo(d, magnitude), hn::Set(d, 0x1p-24f));
    auto result = hn::IfThenElse(hn::Lt(magnitude, hn::Set(di, 0x7C00)), normal, special);
    result =
        hn::IfThenElse(hn::Lt(magnitude, hn::Set(di, 0x400)), hn::BitCast(di, subnormal), result);
    return hn::BitCast(d, hn::Or(result, hn::ShiftLeft<16>(hn::Xor(bits, magnitude))));
  }
}

// Drops the low kBits of each lane, rounding to nearest even.
template <int kBits, class Tag>
HWY_INLINE hn::Vec<Tag> RoundOff(Tag du, hn::Vec<Tag> bits) {
  const auto odd = hn::And(hn::ShiftRight<kBits>(bits), hn::Set(du, 1));
  return hn::ShiftRight<kBits>(hn::Add(hn::Add(bits, hn::Set(du, (1 << (kBits - 1)) - 1)), odd));
}

// Floats from here on are integers, and hold a small one that is added in their low bits.
inline constexpr float kRounder = 0x1.8p23f;

// Rounds to nearest even. For an integer type, `value` is one in its range plus kRounder.
template <DType kType, class Tag>
HWY_INLINE hn::Vec<StoredTag<kType, Tag>> Narrow(Tag d, hn::Vec<Tag> value) {
  const StoredTag<kType, Tag> ds;
  const hn::RebindToSigned<Tag> di;
  const hn::RebindToUnsigned<Tag> du;
  if constexpr (kType == DType::kF32) {
    return value;
  } else if constexpr (kType == DType::kBf16) {
    const auto rounded = RoundOff<16>(du, hn::BitCast(du, value));
    const auto is_nan = hn::RebindMask(du, hn::Not(hn::Eq(value, value)));
    return hn::DemoteTo(ds, hn::BitCast(di, hn::IfThenElse(is_nan, hn::Set(du, 0x7FC0), rounded)));
  } else if constexpr (kType != DType::kF16) {
    return hn::BitCast(
        ds, hn::TruncateTo(hn::RebindToUnsigned<decltype(ds)>(), hn::BitCast(du, value)));
  } else if constexpr (kNativeHalf) {
    return hn::BitCast(ds, hn::DemoteTo(hn::Rebind<hwy::float16_t, Tag>(), value));
  } else {
    const auto bits = hn::BitCast(du, value);
    const auto magnitude = hn::And(bits, hn::Set(du, 0x7FFFFFFF));
    const auto normal = RoundOff<13>(du, hn::Sub(magnitude, hn::Set(du, 112 << 23)));
    // Floats near 0.5 are 2^-24 apart, as f16's subnormals are, so this addition does the rounding.
    const auto near_half = hn::Add(hn::BitCast(d, magnitude), hn::Set(d, 0.5f));
    const auto subnormal = hn::Sub(hn::BitCast(du, near_half), hn::Set(du, 0x3F000000));
    auto result = hn::IfThenElse(hn::Lt(magnitude, hn::Set(du, 113 << 23)), subnormal,
                                 hn::Min(normal, hn::Set(du, 0x7C00)));
    result =
        hn::IfThenElse(hn::Gt(magnitude, hn::Set(du, 0x7F800000)), hn::Set(du, 0x7E00), result);
    result = hn::Or(result, hn::ShiftRight<16>(hn::Xor(bits, magnitude)));
    return hn::DemoteTo(ds, hn::BitCast(di, result));
  }
}

template <DType kType, class Tag = D>
HWY_INLINE hn::Vec<Tag> Read(const Stored<kType>* from, Tag d = {}) {
  return Widen<kType>(d, hn::LoadU(StoredTag<kType, Tag>(), from));
}

template <DType kType, class Tag = D>
HWY_INLINE void Write(hn::Vec<Tag> value, Stored<kType>* to, Tag d = {}) {
  hn::StoreU(Narrow<kType>(d, value), StoredTag<kType, Tag>(), to);
}

// Copies fewer than kMaxLanes elements with no call.
template <class T, int64_t kStep = kMaxLanes / 2>
HWY_INLINE void CopyFew(const T* from, int64_t count, T* to) {
  if constexpr (kStep > 0) {
    const int64_t step = count & kStep;
    if (step != 0) std::memcpy(to, from, kStep * sizeof(T));
    CopyFew<T, kStep / 2>(from + step, count, to + step);
  }
}

// Reads min(count, Lanes()) elements; the other lanes are zero.
template <DType kType>
HWY_INLINE V ReadUpTo(const Stored<kType>* from, int64_t count) {
  const StoredTag<kType, D> ds;
  if (HWY_LIKELY(count >= Lanes())) return Read<kType>(from);
  if constexpr (!HWY_MEM_OPS_MIGHT_FAULT || (HWY_TARGET == HWY_AVX2 && kType == DType::kF32)) {
    return Widen<kType>(D(), hn::MaskedLoad(hn::FirstN(ds, count), ds, from));
  } else {
    Stored<kType> lanes[kMaxLanes] = {};
    CopyFew(from, count, lanes);
    return Read<kType>(lanes);
  }
}

// Writes min(count, Lanes()) elements.
template <DType kType>
HWY_INLINE void WriteUpTo(V value, Stored<kType>* to, int64_t count) {
  const StoredTag<kType, D> ds;
  const auto stored = Narrow<kType>(D(), value);
  if (HWY_LIKELY(count >= Lanes())) return hn::StoreU(stored, ds, to);
  if constexpr (!HWY_MEM_OPS_MIGHT_FAULT) {
    hn::BlendedStore(stored, hn::FirstN(ds, count), ds, to);
  } else {
    Stored<kType> lanes[kMaxLanes];
    hn::StoreU(stored, ds, lanes);
    CopyFew(lanes, count, to);
  }
}

// The address need not lie in a buffer, so it is not formed as a pointer.
HWY_INLINE void PrefetchAt(const void* base, int64_t bytes) {
  __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(base) + bytes));
}

}  // namespace hone::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // HONE_KERNELS_BACKENDS_CPU_ELEMENTS_INL_H_
