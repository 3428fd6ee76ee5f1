// The three passes of softmax over contiguous segments. The last vector of a segment overlaps the
// one before it, so only a segment shorter than a vector needs partial loads and stores.

#if defined(HONE_KERNELS_CPU_SOFTMAX_SEGMENTS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef HONE_KERNELS_CPU_SOFTMAX_SEGMENTS_INL_H_
#undef HONE_KERNELS_CPU_SOFTMAX_SEGMENTS_INL_H_
#else
#define HONE_KERNELS_CPU_SOFTMAX_SEGMENTS_INL_H_
#endif

#include <algorithm>
#include <cmath>

#include "kernels/cpu/softmax_steps-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hone::cpu::HWY_NAMESPACE {

template <DType kType>
HWY_INLINE const Stored<kType>* InputOf(const Segments& s, int64_t segment) {
  return reinterpret_cast<const Stored<kType>*>(s.x) + segment * s.length;
}

template <DType kType>
void FindMaxima(const SoftmaxConstants& c, const Segments& s) {
  const int64_t n = s.length;
  const int64_t lanes = Lanes();
  // Flipping signs costs less than multiplying by `pre`, whose size can be applied afterwards.
  const V sign = hn::And(Splat(c.pre), hn::SignBit(D()));
  const float size = std::abs(c.pre);
  for (int64_t segment = 0; segment < s.count; ++segment) {
    const Stored<kType>* x = InputOf<kType>(s, segment);
    V m0 = hn::Xor(ReadUpTo<kType>(x + std::max<int64_t>(n - lanes, 0), n), sign);
    if (HWY_UNLIKELY(n < lanes)) m0 = hn::IfThenElse(hn::FirstN(D(), n), m0, Splat(kLowest));
    V m1 = m0, m2 = m0, m3 = m0;
    int64_t i = 0;
    for (; i + 4 * lanes <= n; i += 4 * lanes) {
      m0 = hn::Max(m0, hn::Xor(Read<kType>(x + i), sign));
      m1 = hn::Max(m1, hn::Xor(Read<kType>(x + i + lanes), sign));
      m2 = hn::Max(m2, hn::Xor(Read<kType>(x + i + 2 * lanes), sign));
      m3 = hn::Max(m3, hn::Xor(Read<kType>(x + i + 3 * lanes), sign));
    }
    for (; i + lanes < n; i += lanes) m0 = hn::Max(m0, hn::Xor(Read<kType>(x + i), sign));
    const V all = hn::MaxOfLanes(D(), hn::Max(hn::Max(m0, m1), hn::Max(m2, m3)));
    s.maxima[segment] = std::max(kLowest, hn::GetLane(all) * size);
  }
}

// The sources of exponentials. Each is made for one segment, and maps stored values to them.
struct Computed {
  Computed(const SoftmaxConstants& c, const Segments& s, int64_t segment)
      : constants(c), max(s.maxima[segment]) {}

  HWY_INLINE V operator()(V x) const {
    return Exponential(D(), constants, Distance(D(), constants, x, Splat(max)));
  }

  SoftmaxConstants constants;
  float max;
};

struct LookedUp {
  LookedUp(const SoftmaxConstants& c, const Segments& s, int64_t segment)
      : table(s.table), peak(c.pre == 0 ? 0 : s.maxima[segment] / c.pre) {}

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
  return static_cast<float>(blocks + hn::GetLane(hn::SumOfLanes(D(), sum)));
}

template <DType kType, int kUnroll, class Source>
void SumExponentials(const SoftmaxConstants& c, const Segments& s) {
  for (int64_t segment = 0; segment < s.count; ++segment) {
    const Source source(c, s, segment);
    const Stored<kType>* x = InputOf<kType>(s, segment);
    s.sums[segment] =
        s.kept == nullptr
            ? SumSegment<kType, kUnroll, false>(source, x, s.length, nullptr, s.prefetch_bytes)
            : SumSegment<kType, kUnroll, true>(source, x, s.length, s.kept + segment * s.length,
                                               s.prefetch_bytes);
  }
}

enum class Result { kFromKept, kRecomputed, kLog };

template <DType kType, Result kResult>
HWY_INLINE V ResultOf(const SoftmaxConstants& c, V x, V max, V normaliser) {
  if constexpr (kResult == Result::kFromKept) return Probability<kType>(D(), c, x, normaliser);
  const V distance = Distance(D(), c, x, max);
  if constexpr (kResult == Result::kLog) return LogProbability<kType>(D(), c, distance, normaliser);
  return Probability<kType>(D(), c, Exponential(D(), c, distance), normaliser);
}

template <DType kType, Result kResult>
void WriteSegments(const SoftmaxConstants c, const Segments s) {
  constexpr DType kFrom = kResult == Result::kFromKept ? DType::kF32 : kType;
  const void* source = kResult == Result::kFromKept ? static_cast<const void*>(s.kept) : s.x;
  const int64_t n = s.length;
  const int64_t lanes = Lanes();
  const int64_t last = std::max<int64_t>(n - lanes, 0);
  for (int64_t segment = 0; segment < s.count; ++segment) {
    const Stored<kFrom>* x = static_cast<const Stored<kFrom>*>(source) + segment * n;
    Stored<kType>* y = reinterpret_cast<Stored<kType>*>(s.y) + segment * n;
    const V max = Splat(s.maxima[segment]);
    const V normaliser = Splat(s.sums[segment]);
    // Read first, since the work may be in place.
    const V tail = ResultOf<kType, kResult>(c, ReadUpTo<kFrom>(x + last, n), max, normaliser);
    int64_t i = 0;
    if constexpr (kType == DType::kF32) {
      if (s.stream && n >= lanes) {
        i = -(reinterpret_cast<uintptr_t>(y) / sizeof(*y)) & (lanes - 1);
        if (i != 0) Write<kType>(ResultOf<kType, kResult>(c, Read<kFrom>(x), max, normaliser), y);
        for (; i <= last; i += lanes) {
          hn::Stream(ResultOf<kType, kResult>(c, Read<kFrom>(x + i), max, normaliser), D(), y + i);
        }
        if (i == n) continue;
      }
    }
#pragma GCC unroll 2
    for (; i < last; i += lanes) {
      Write<kType>(ResultOf<kType, kResult>(c, Read<kFrom>(x + i), max, normaliser), y + i);
    }
    WriteUpTo<kType>(tail, y + last, n);
  }
}

template <DType kType>
void WriteResults(const SoftmaxConstants& c, const Segments& s) {
  if (c.log) return WriteSegments<kType, Result::kLog>(c, s);
  if (s.kept == nullptr) return WriteSegments<kType, Result::kRecomputed>(c, s);
  WriteSegments<kType, Result::kFromKept>(c, s);
}

}  // namespace hone::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // HONE_KERNELS_CPU_SOFTMAX_SEGMENTS_INL_H_
