// The arithmetic on one vector that every softmax kernel shares.

#if defined(HONE_KERNELS_SOFTMAX_CPU_SOFTMAX_STEPS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef HONE_KERNELS_SOFTMAX_CPU_SOFTMAX_STEPS_INL_H_
#undef HONE_KERNELS_SOFTMAX_CPU_SOFTMAX_STEPS_INL_H_
#else
#define HONE_KERNELS_SOFTMAX_CPU_SOFTMAX_STEPS_INL_H_
#endif

#include <limits>

#include "hwy/contrib/math/math-inl.h"
#include "kernels/backends/cpu/exponential-inl.h"
#include "kernels/softmax/cpu/softmax_kernels.h"

HWY_BEFORE_NAMESPACE();
namespace hone::cpu::HWY_NAMESPACE {

// Where a maximum starts. Being finite, it gives masked elements an exponential of 0 and not NaN.
// A row that is all masked still ends as NaN, since its sum is 0.
inline constexpr float kLowest = std::numeric_limits<float>::lowest();

// Subtract before scaling: beta * x alone loses the low bits of large logits.
template <class Tag, class Vector>
HWY_INLINE Vector Distance(Tag d, const SoftmaxConstants& c, Vector x, Vector max) {
  return hn::MulSub(x, hn::Set(d, c.pre), max);
}

template <DType kType, class Tag, class Vector>
HWY_INLINE Vector Exponential(Tag d, const SoftmaxConstants& c, Vector distance) {
  return PowerOfTwo<kType>(d, hn::Mul(distance, hn::Set(d, c.rate)));
}

// What the last pass needs of a row's sum: its logarithm for the log form, else its reciprocal.
template <class Tag, class Vector>
HWY_INLINE Vector Normaliser(Tag d, const SoftmaxConstants& c, Vector sum) {
  if (!c.log) return hn::Div(hn::Set(d, 1.0f), sum);
  // Highway's logarithm is for positive numbers; the quotient is NaN for 0 and NaN, and else 0.
  return hn::Add(hn::CallLog(d, sum), hn::Div(hn::Zero(d), sum));
}

template <DType kType, class Tag, class Vector>
HWY_INLINE Vector Probability(Tag d, const SoftmaxConstants& c, Vector exponential, Vector factor) {
  if constexpr (IsFloat(kType)) return hn::Mul(exponential, factor);
  const Vector steps = hn::MulAdd(exponential, hn::Mul(factor, hn::Set(d, c.steps_per_unit)),
                                  hn::Set(d, c.zero_point + kRounder));
  return hn::Min(steps, hn::Set(d, HighestOf(kType) + kRounder));
}

template <DType kType, class Tag, class Vector>
HWY_INLINE Vector LogProbability(Tag d, const SoftmaxConstants& c, Vector distance,
                                 Vector log_sum) {
  const Vector y = hn::MulSub(distance, hn::Set(d, c.post), log_sum);
  if constexpr (IsFloat(kType)) return y;
  const Vector steps =
      hn::MulAdd(y, hn::Set(d, c.steps_per_unit), hn::Set(d, c.zero_point + kRounder));
  return hn::Max(steps, hn::Set(d, LowestOf(kType) + kRounder));
}

}  // namespace hone::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // HONE_KERNELS_SOFTMAX_CPU_SOFTMAX_STEPS_INL_H_
