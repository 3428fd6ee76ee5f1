// The three passes of softmax over contiguous segments. The last vector of a segment overlaps the
// one before it, so only a segment shorter than a vector needs partial loads and stores.

#if defined(HONE_KERNELS_SOFTMAX_CPU_SOFTMAX_SEGMENTS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef HONE_KERNELS_SOFTMAX_CPU_SOFTMAX_SEGMENTS_INL_H_
#undef HONE_KERNELS_SOFTMAX_CPU_SOFTMAX_SEGMENTS_INL_H_
#else
#define HONE_KERNELS_SOFTMAX_CPU_SOFTMAX_SEGMENTS_INL_H_
#endif

#include <algorithm>

#include "kernels/softmax/cpu/softmax_steps-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hone::cpu::HWY_NAMESPACE {

template <DType kType>
HWY_INLINE const Stored<kType>* InputOf(const Segments& s, int64_t segment) {
  return reinterpret_cast<const Stored<kType>*>(s.x) + segment * s.length;
}

template <bool kLargest, class Vector>
HWY_INLINE Vector Further(Vector a, Vector b) {
  return kLargest ? hn::Max(a, b) : hn::Min(a, b);
}

// The largest or the smallest of `n` stored values.
template <DType kType, bool kLargest>
HWY_INLINE float Extreme(const Stored<kType>* x, int64_t n) {
  // Integers are first folded into one vector as they are, which holds more of them.
  [[maybe_unused]] Stored<kType> folded[kMaxLanes * 4 / sizeof(*x)];
  if constexpr (!IsFloat(kType)) {
    const hn::ScalableTag<Stored<kType>> ds;
    const int64_t count = hn::Lanes(ds);
    if (n > count) {
      auto all = hn::LoadU(ds, x + n - count);
      for (int64_t i = 0; i + count < n; i += count)
        all = Further<kLargest>(all, hn::LoadU(ds, x + i));
      hn::StoreU(all, ds, folded);
      x = folded;
      n = count;
    }
  }
  const int64_t lanes = Lanes();
  V m0 = ReadUpTo<kType>(x + std::max<int64_t>(n - lanes, 0), n);
  if (HWY_UNLIKELY(n < lanes)) m0 = hn::IfThenElse(hn::FirstN(D(), n), m0, Splat(hn::GetLane(m0)));
  V m1 = m0, m2 = m0, m3 = m0;
  int64_t i = 0;
  for (; i + 4 * lanes <= n; i += 4 * lanes) {
    m0 = Further<kLargest>(m0, Read<kType>(x + i));
    m1 = Further<kLargest>(m1, Read<kType>(x + i + lanes));
    m2 = Further<kLargest>(m2, Read<kType>(x + i + 2 * lanes));
    m3 = Further<kLargest>(m3, Read<kType>(x + i + 3 * lanes));
  }
  for (; i + lanes < n; i += lanes) m0 = Further<kLargest>(m0, Read<kType>(x + i));
  const V all = Further<kLargest>(Further<kLargest>(m0, m1), Further<kLargest>(m2, m3));
  return hn::GetLane(kLargest ? hn::MaxOfLanes(D(), all) : hn::MinOfLanes(D(), all));
}

template <DType kType>
void FindMaxima(const SoftmaxConstants& c, const Segments& s) {
  for (int64_t segment = 0; segment < s.count; ++segment) {
    const Stored<kType>* x = InputOf<kType>(s, segment);
    const float extreme =
        c.pre >= 0 ? Extreme<kType, true>(x, s.length) : Extreme<kType, false>(x, s.length);
    s.maxima[segment] = std::max(kLowest, extreme * c.pre);
  }
}

// The three ways from a segment's stored values to its exponentials.
template <DType kType>
struct Subtracted {
  HWY_INLINE V operator()(V x) const {
    return Exponential<kType>(D(), c, Distance(D(), c, x, Splat(max)));
  }

  SoftmaxConstants c;
  float max;
};

// A fused multiply-add splits the exact product into its integer and fractional parts.
template <DType kType>
struct Shifted {
  HWY_INLINE Shifted(const SoftmaxConstants& c, float max)
      : rate(c.pre * c.rate),
        rounder(kExponentRounder - c.Shift(max)),
        floor((c.Shift(max) - 127) / rate) {}

  HWY_INLINE V operator()(V x) const {
    if constexpr (IsFloat(kType)) x = AtLeast(Splat(floor), x);
    const V rounded = hn::MulAdd(x, Splat(rate), Splat(rounder));
    return Exp2OfParts<kType>(D(), rounded,
                              hn::MulSub(x, Splat(rate), hn::Sub(rounded, Splat(rounder))));
  }

  float rate;
  float rounder;
  float floor;
};

struct LookedUp {
  HWY_INLINE V operator()(V x) const {
    return hn::GatherIndex(D(), table, hn::NearestInt(hn::Abs(hn::Sub(x, Splat(peak)))));
  }

  const float* table;
  float peak;
};

// Sums the exponentials of kVectors vectors from element `i`.
template <DType kType, int kVectors, bool kKeep, class Source>
HWY_INLINE V SumVectors(const Source& source, const Stored<kType>* x, float* kept, int64_t i) {
  const V first = source(Read<kType>(x + i));
  V sum = first;
  if constexpr (kVectors > 1) {
    sum = hn::Add(first, SumVectors<kType, kVectors - 1, kKeep>(source, x, kept, i + Lanes()));
  }
  if constexpr (kKeep) hn::StoreU(first, D(), kept + i);
  return sum;
}

template <DType kType, int kUnroll, bool kKeep, class Source>
HWY_INLINE float SumSegment(const Source source, const Stored<kType>* x, int64_t n, float* kept,
                            int64_t prefetch_bytes) {
  const int64_t lanes = Lanes();
  const int64_t step = kUnroll * lanes;
  // A lane adds at most this many terms in f32.
  constexpr int64_t kBlockSteps = 128;
  constexpr int64_t kLines = (kUnroll * HWY_MIN(kMaxLanes, 16) * sizeof(*x) + 63) / 64;
  double blocks = 0;
  V sum = hn::Zero(D());
  int64_t i = 0;
  while (true) {
    for (const int64_t end = std::min(n, i + kBlockSteps * step); i + step <= end; i += step) {
#pragma GCC unroll 4
      for (int64_t line = 0; line < kLines; ++line) PrefetchAt(x + i, prefetch_bytes + 64 * line);
      sum = hn::Add(sum, SumVectors<kType, kUnroll, kKeep>(source, x, kept, i));
    }
    if (i + step > n) break;
    blocks += hn::GetLane(hn::SumOfLanes(D(), sum));
    sum = hn::Zero(D());
  }
  for (; i < n; i += lanes) {
    const int64_t at = std::max<int64_t>(std::min(i, n - lanes), 0);
    const V e = source(ReadUpTo<kType>(x + at, n));
    if constexpr (kKeep) WriteUpTo<DType::kF32>(e, kept + at, n);
    const auto is_new = hn::AndNot(hn::FirstN(D(), i - at), hn::FirstN(D(), std::min(n, lanes)));
    sum = hn::Add(sum, hn::IfThenElseZero(is_new, e));
  }
  const float rest = hn::GetLane(hn::SumOfLanes(D(), sum));
  return n < kBlockSteps * step ? rest : static_cast<float>(blocks + rest);
}

template <DType kType, int kUnroll, class Source>
HWY_INLINE void Sum(const Source& source, const Segments& s, int64_t segment) {
  const Stored<kType>* x = InputOf<kType>(s, segment);
  s.sums[segment] =
      s.kept == nullptr
          ? SumSegment<kType, kUnroll, false>(source, x, s.length, nullptr, s.prefetch_bytes)
          : SumSegment<kType, kUnroll, true>(source, x, s.length, s.kept + segment * s.length,
                                             s.prefetch_bytes);
}

template <DType kType, int kUnroll>
HWY_NOINLINE void SumSubtracted(const SoftmaxConstants& c, const Segments& s, int64_t segment) {
  Sum<kType, kUnroll>(Subtracted<kType>{c, s.maxima[segment]}, s, segment);
}

template <DType kType, int kUnroll>
void SumComputed(const SoftmaxConstants& c, const Segments& s) {
  for (int64_t segment = 0; segment < s.count; ++segment) {
    if (kFused && HWY_LIKELY(c.CanShift(s.maxima[segment]))) {
      Sum<kType, kUnroll>(Shifted<kType>(c, s.maxima[segment]), s, segment);
    } else {
      SumSubtracted<kType, kFused ? 2 : kUnroll>(c, s, segment);
    }
  }
}

template <DType kType>
void SumLookedUp(const SoftmaxConstants& c, const Segments& s) {
  for (int64_t segment = 0; segment < s.count; ++segment) {
    Sum<kType, 2>(LookedUp{s.table, c.pre == 0 ? 0 : s.maxima[segment] / c.pre}, s, segment);
  }
}

struct Kept {
  HWY_INLINE V operator()(V exponential) const { return exponential; }
};

// The three ways to a segment's results.
template <DType kType, class Source>
struct Scaled {
  HWY_INLINE V operator()(V x) const {
    return Probability<kType>(D(), c, source(x), Splat(factor));
  }

  SoftmaxConstants c;
  Source source;
  float factor;
};

template <DType kType>
struct Logarithm {
  HWY_INLINE V operator()(V x) const {
    return LogProbability<kType>(D(), c, Distance(D(), c, x, Splat(max)), Splat(log_sum));
  }

  SoftmaxConstants c;
  float max;
  float log_sum;
};

// For 8-bit types whose exponents are moderate, the logarithm is one multiply-add from the input.
template <DType kType>
struct LogarithmInSteps {
  HWY_INLINE LogarithmInSteps(const SoftmaxConstants& c, float max, float log_sum)
      : slope(c.pre * c.post * c.steps_per_unit),
        intercept(c.zero_point - (max * c.post + log_sum) * c.steps_per_unit) {}

  HWY_INLINE V operator()(V x) const {
    const V steps = hn::MulAdd(x, Splat(slope), Splat(intercept));
    return hn::Add(hn::Max(steps, Splat(LowestOf(kType))), Splat(kRounder));
  }

  float slope;
  float intercept;
};

template <DType kFrom, DType kType, class Result>
HWY_INLINE void WriteSegment(const Result result, const Stored<kFrom>* x, int64_t n,
                             Stored<kType>* y, [[maybe_unused]] bool stream) {
  const int64_t lanes = Lanes();
  const int64_t last = std::max<int64_t>(n - lanes, 0);
  // Read first, since the work may be in place.
  const V tail = result(ReadUpTo<kFrom>(x + last, n));
  int64_t i = 0;
  if constexpr (kType == DType::kF32) {
    if (stream && n >= lanes) {
      i = -(reinterpret_cast<uintptr_t>(y) / sizeof(*y)) & (lanes - 1);
      if (i != 0) Write<kType>(result(Read<kFrom>(x)), y);
      for (; i <= last; i += lanes) hn::Stream(result(Read<kFrom>(x + i)), D(), y + i);
      if (i == n) return;
    }
  }
  for (; i + lanes < last; i += 2 * lanes) {
    Write<kType>(result(Read<kFrom>(x + i)), y + i);
    Write<kType>(result(Read<kFrom>(x + i + lanes)), y + i + lanes);
  }
  if (i < last) Write<kType>(result(Read<kFrom>(x + i)), y + i);
  WriteUpTo<kType>(tail, y + last, n);
}

template <DType kType>
void WriteResults(const SoftmaxConstants& c, const Segments& s) {
  const int64_t n = s.length;
  for (int64_t segment = 0; segment < s.count; ++segment) {
    const Stored<kType>* x = InputOf<kType>(s, segment);
    Stored<kType>* y = reinterpret_cast<Stored<kType>*>(s.y) + segment * n;
    const float max = s.maxima[segment];
    const float sum = s.sums[segment];
    if (s.kept != nullptr) {
      WriteSegment<DType::kF32, kType>(Scaled<kType, Kept>{c, {}, sum}, s.kept + segment * n, n, y,
                                       s.stream);
    } else if (kFused && SizeOf(kType) == 1 && c.log && c.CanShift(max)) {
      WriteSegment<kType, kType>(LogarithmInSteps<kType>(c, max, sum), x, n, y, s.stream);
    } else if (c.log) {
      WriteSegment<kType, kType>(Logarithm<kType>{c, max, sum}, x, n, y, s.stream);
    } else if (kFused && c.CanShift(max)) {
      WriteSegment<kType, kType>(Scaled<kType, Shifted<kType>>{c, {c, max}, sum}, x, n, y,
                                 s.stream);
    } else {
      WriteSegment<kType, kType>(Scaled<kType, Subtracted<kType>>{c, {c, max}, sum}, x, n, y,
                                 s.stream);
    }
  }
}

}  // namespace hone::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // HONE_KERNELS_SOFTMAX_CPU_SOFTMAX_SEGMENTS_INL_H_
