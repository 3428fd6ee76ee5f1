#include "kernels/matmul/cpu/epilogue.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/matmul/cpu/epilogue.cc"
#include "hwy/foreach_target.h"
// Per-target headers come after foreach_target.h.
#include "hwy/contrib/math/math-inl.h"
#include "kernels/backends/cpu/exponential-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hone::cpu::HWY_NAMESPACE {
namespace {

// e^-|x|, which cannot overflow.
HWY_INLINE V Decay(V x) {
  return PowerOfTwo<DType::kF32>(D(), hn::Mul(hn::Abs(x), Splat(-kLog2E)));
}

// e^-|x| - 1, accurate near 0.
HWY_INLINE V DecayMinusOne(V x) {
  return hn::CallExpm1(D(), hn::Neg(hn::Min(hn::Abs(x), Splat(80))));
}

HWY_INLINE V Logistic(V x) {
  const V e = Decay(x);
  return hn::Div(hn::IfThenElse(hn::Lt(x, Splat(0)), e, Splat(1)), hn::Add(e, Splat(1)));
}

// The normal distribution function, by formula 7.1.26 of Abramowitz and Stegun.
HWY_INLINE V NormalCdf(V x) {
  const V z = hn::Mul(hn::Abs(x), Splat(0.70710678f));
  const V t = hn::Div(Splat(1), hn::MulAdd(z, Splat(0.3275911f), Splat(1)));
  V p = hn::MulAdd(Splat(1.061405429f), t, Splat(-1.453152027f));
  p = hn::MulAdd(p, t, Splat(1.421413741f));
  p = hn::MulAdd(p, t, Splat(-0.284496736f));
  p = hn::MulAdd(p, t, Splat(0.254829592f));
  const V tail = hn::Mul(hn::Mul(p, hn::Mul(t, Splat(0.5f))), Decay(hn::Mul(z, z)));
  return hn::IfThenElse(hn::Lt(x, Splat(0)), tail, hn::Sub(Splat(1), tail));
}

// Highway's logarithm and exponential do not pass NaN on.
HWY_INLINE V UnlessNan(V x, V result) { return hn::IfThenElse(hn::Eq(x, x), result, x); }

HWY_INLINE V Activate(const Epilogue& e, V x) {
  const V zero = Splat(0);
  const V a = Splat(e.a);
  const V b = Splat(e.b);
  switch (e.activation) {
    case Activation::kIdentity:
      return x;
    case Activation::kAbs:
      return hn::Abs(x);
    case Activation::kSquare:
      return hn::Mul(x, x);
    case Activation::kSqrt:
      return hn::IfThenElse(hn::Lt(x, zero), hn::NaN(D()), hn::Sqrt(x));
    case Activation::kLinear:
      return hn::MulAdd(a, x, b);
    case Activation::kRelu:
      return AtLeast(zero, x);
    case Activation::kBoundedRelu:
      return AtMost(a, AtLeast(zero, x));
    case Activation::kLuBoundedRelu:
      return AtMost(a, AtLeast(b, x));
    case Activation::kLeakyRelu:
      return hn::IfThenElse(hn::Gt(x, zero), x, hn::Mul(a, x));
    case Activation::kSoftRelu:
      return hn::Add(AtLeast(zero, x), hn::CallLog1p(D(), Decay(x)));
    case Activation::kElu:
      return hn::IfThenElse(hn::Lt(x, zero), hn::Mul(a, DecayMinusOne(x)), x);
    case Activation::kLogistic:
      return Logistic(x);
    case Activation::kTanh: {
      const V bx = hn::Mul(b, x);
      const V m = DecayMinusOne(hn::Add(bx, bx));
      return UnlessNan(bx, hn::Mul(a, hn::CopySign(hn::Div(m, hn::Add(m, Splat(2))), bx)));
    }
    case Activation::kHardSwish:
      return hn::Mul(x, hn::Div(AtMost(Splat(6), AtLeast(zero, hn::Add(x, Splat(3)))), Splat(6)));
    case Activation::kGelu:
      return hn::Mul(x, NormalCdf(x));
    case Activation::kSwish:
      return hn::Mul(x, Logistic(hn::Mul(a, x)));
    case Activation::kGeluTanh: {
      const V slope = hn::MulAdd(hn::Mul(x, x), Splat(0.0713548163f), Splat(1.59576912f));
      return hn::Mul(x, Logistic(hn::Mul(x, slope)));
    }
  }
  return x;
}

// kNative is AVX-512's own rounding to bf16, which takes subnormal numbers for zero, as its dot
// products do.
template <DType kType, bool kNative>
HWY_INLINE void Put(V value, Stored<kType>* to, int64_t count) {
#if HWY_TARGET == HWY_AVX3
  if constexpr (kNative) {
    const StoredTag<kType, D> ds;
    hn::Vec<decltype(ds)> rounded;
    asm("vcvtneps2bf16 %1, %0" : "=v"(rounded.raw) : "v"(value.raw));
    if (HWY_LIKELY(count >= Lanes())) return hn::StoreU(rounded, ds, to);
    return hn::BlendedStore(rounded, hn::FirstN(ds, count), ds, to);
  }
#endif
  WriteUpTo<kType>(value, to, count);
}

template <DType kType, bool kNative>
HWY_INLINE void Scale(float alpha, const ResultBlock& r) {
  for (int64_t i = 0; i < r.rows; ++i) {
    const float* sums = r.sums + i * r.sums_stride;
    auto* out = reinterpret_cast<Stored<kType>*>(r.out) + i * r.out_stride;
    for (int64_t j = 0; j < r.columns; j += Lanes()) {
      Put<kType, kNative>(hn::Mul(hn::LoadU(D(), sums + j), Splat(alpha)), out + j, r.columns - j);
    }
  }
}

template <DType kType, bool kNative = false>
void Finish(const Epilogue& epilogue, const ResultBlock& block) {
  const Epilogue e = epilogue;
  const ResultBlock r = block;
  if (!r.bias && !r.residual && e.activation == Activation::kIdentity)
    return Scale<kType, kNative>(e.alpha, r);
  for (int64_t j = 0; j < r.columns; j += Lanes()) {
    const int64_t left = r.columns - j;
    for (int64_t i = 0; i < r.rows; ++i) {
      V x = hn::Mul(hn::LoadU(D(), r.sums + i * r.sums_stride + j), Splat(e.alpha));
      if (r.bias != nullptr) {
        const auto* bias = reinterpret_cast<const Stored<kType>*>(r.bias) + i * r.bias_row_stride;
        const V c = r.bias_column_stride != 0
                        ? ReadUpTo<kType>(bias + j, left)
                        : Widen<kType>(D(), hn::Set(StoredTag<kType, D>(), *bias));
        x = hn::MulAdd(c, Splat(e.beta), x);
      }
      x = Activate(e, x);
      const int64_t at = i * r.out_stride + j;
      if (r.residual != nullptr) {
        x = hn::Add(x,
                    ReadUpTo<kType>(reinterpret_cast<const Stored<kType>*>(r.residual) + at, left));
      }
      Put<kType, kNative>(x, reinterpret_cast<Stored<kType>*>(r.out) + at, left);
    }
  }
}

void Merge(float* sums, int64_t count, int64_t parts, int64_t stride) {
  for (int64_t i = 0; i < count; i += Lanes()) {
    V sum = hn::LoadU(D(), sums + i);
    for (int64_t part = 1; part < parts; ++part) {
      sum = hn::Add(sum, hn::LoadU(D(), sums + part * stride + i));
    }
    hn::StoreU(sum, D(), sums + i);
  }
}

}  // namespace

EpilogueKernels MakeEpilogueKernels([[maybe_unused]] Isa isa, DType dtype) {
#if HWY_TARGET == HWY_AVX3
  if (isa == Isa::kAvx3Bf16) return {&Finish<DType::kBf16, true>, &Merge};
#endif
  if (dtype == DType::kF32) return {&Finish<DType::kF32>, &Merge};
  return {dtype == DType::kF16 ? &Finish<DType::kF16> : &Finish<DType::kBf16>, &Merge};
}

}  // namespace hone::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hone::cpu {

EpilogueKernels EpilogueKernelsFor(Isa isa, DType dtype) {
  return HONE_CPU_FOR_ISA(isa, MakeEpilogueKernels)(isa, dtype);
}

}  // namespace hone::cpu
#endif
