// The exponential function on vectors.

#if defined(HONE_KERNELS_BACKENDS_CPU_EXPONENTIAL_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef HONE_KERNELS_BACKENDS_CPU_EXPONENTIAL_INL_H_
#undef HONE_KERNELS_BACKENDS_CPU_EXPONENTIAL_INL_H_
#else
#define HONE_KERNELS_BACKENDS_CPU_EXPONENTIAL_INL_H_
#endif

#include "kernels/backends/cpu/elements-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hone::cpu::HWY_NAMESPACE {

inline constexpr float kLog2E = 1.44269504f;

// max(floor, x) and min(ceiling, x), but NaN if x is. x86 returns its second operand then.
inline constexpr bool kMaxKeepsNan = HWY_ARCH_X86 && HWY_TARGET != HWY_BASELINE_SCALAR;

template <class Vector>
HWY_INLINE Vector AtLeast(Vector floor, Vector x) {
  return kMaxKeepsNan ? hn::Max(floor, x) : hn::IfThenElse(hn::Lt(x, floor), floor, x);
}

template <class Vector>
HWY_INLINE Vector AtMost(Vector ceiling, Vector x) {
  return kMaxKeepsNan ? hn::Min(ceiling, x) : hn::IfThenElse(hn::Gt(x, ceiling), ceiling, x);
}

// Adding this to an exponent rounds it to an integer, and leaves it biased in the low bits.
inline constexpr float kExponentRounder = kRounder + 127;

// 2^(n + r), where `rounded` is n + kExponentRounder and |r| <= 1/2. It is exactly 0 for n = -127.
// For a result in f32 it is within 1e-7 relative, and for a narrower type within 3e-6.
template <DType kResult, class Tag>
HWY_INLINE hn::Vec<Tag> Exp2OfParts(Tag d, hn::Vec<Tag> rounded, hn::Vec<Tag> r) {
  const auto power =
      hn::BitCast(d, hn::ShiftLeft<23>(hn::BitCast(hn::RebindToUnsigned<Tag>(), rounded)));
  // Minimax polynomials among those with a constant term of 1.
  hn::Vec<Tag> p;
  if constexpr (kResult == DType::kF32) {
    p = hn::MulAdd(hn::Set(d, 0.00015353362f), r, hn::Set(d, 0.0013398875f));
    p = hn::MulAdd(p, r, hn::Set(d, 0.00961843692f));
    p = hn::MulAdd(p, r, hn::Set(d, 0.0555033237f));
    p = hn::MulAdd(p, r, hn::Set(d, 0.240226477f));
    p = hn::MulAdd(p, r, hn::Set(d, 0.693147182f));
  } else {
    p = hn::MulAdd(hn::Set(d, 0.00958285345f), r, hn::Set(d, 0.0559064276f));
    p = hn::MulAdd(p, r, hn::Set(d, 0.240240986f));
    p = hn::MulAdd(p, r, hn::Set(d, 0.693124193f));
  }
  p = hn::MulAdd(p, r, hn::Set(d, 1.0f));
  return hn::Mul(p, power);
}

// 2^t for t <= 0. Exactly 1 at 0, exactly 0 below -126.5, and NaN for NaN.
template <DType kResult, class Tag>
HWY_INLINE hn::Vec<Tag> PowerOfTwo(Tag d, hn::Vec<Tag> t) {
  const auto rounder = hn::Set(d, kExponentRounder);
  t = AtLeast(hn::Set(d, -127.0f), t);
  const auto rounded = hn::Add(t, rounder);
  return Exp2OfParts<kResult>(d, rounded, hn::Sub(t, hn::Sub(rounded, rounder)));
}

}  // namespace hone::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // HONE_KERNELS_BACKENDS_CPU_EXPONENTIAL_INL_H_
