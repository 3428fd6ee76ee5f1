// Softmax with one row in each lane, so that nothing is reduced across a vector. Rows along an
// inner axis lie that way in memory; short contiguous rows are transposed in registers.

#if defined(HONE_KERNELS_CPU_SOFTMAX_LANES_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef HONE_KERNELS_CPU_SOFTMAX_LANES_INL_H_
#undef HONE_KERNELS_CPU_SOFTMAX_LANES_INL_H_
#else
#define HONE_KERNELS_CPU_SOFTMAX_LANES_INL_H_
#endif

#include <algorithm>

#include "kernels/cpu/softmax_steps-inl.h"
#include "kernels/cpu/transpose-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hone::cpu::HWY_NAMESPACE {

// Each pass walks the strip in bands of a few positions, so that it follows few streams of memory.
// kWhole says that the columns fill whole vectors.
template <DType kType, bool kWhole>
void SoftmaxOfColumns(const SoftmaxConstants c, const Strip s) {
  constexpr int64_t kBand = 8;
  const D d;
  const int64_t lanes = Lanes();
  const int64_t line = (s.columns + lanes - 1) / lanes * lanes;
  const auto* x = reinterpret_cast<const Stored<kType>*>(s.x);
  auto* y = reinterpret_cast<Stored<kType>*>(s.y);
  float* maxima = s.scratch;
  float* sums = maxima + line;
  float* lost = sums + line;
  const bool stream = kType == DType::kF32 && kWhole && s.stream && s.stride % lanes == 0 &&
                      reinterpret_cast<uintptr_t>(y) / sizeof(*y) % lanes == 0;
  std::fill_n(maxima, line, kLowest);
  std::fill_n(sums, 2 * line, 0.0f);

  for (int64_t band = 0; band < s.width; band += kBand) {
    const int64_t end = std::min(s.width, band + kBand);
    for (int64_t j = 0; j < s.columns; j += lanes) {
      const int64_t left = kWhole ? lanes : s.columns - j;
      V max = hn::LoadU(d, maxima + j);
      for (int64_t i = band; i < end; ++i) {
        max = hn::Max(max, hn::Mul(ReadUpTo<kType>(x + i * s.stride + j, left), Splat(c.pre)));
      }
      hn::StoreU(max, d, maxima + j);
    }
  }

  for (int64_t band = 0; band < s.width; band += kBand) {
    const int64_t end = std::min(s.width, band + kBand);
    for (int64_t j = 0; j < s.columns; j += lanes) {
      const int64_t left = kWhole ? lanes : s.columns - j;
      const V max = hn::LoadU(d, maxima + j);
      // Kahan's summation over the bands: each starts with what the last addition lost.
      V part = hn::LoadU(d, lost + j);
      for (int64_t i = band; i < end; ++i) {
        const Stored<kType>* from = x + i * s.stride + j;
        PrefetchAt(from, s.prefetch_bytes);
        if (!stream) PrefetchAt(y + i * s.stride + j, kBand * s.stride * sizeof(*y));
        const V e = Exponential(d, c, Distance(d, c, ReadUpTo<kType>(from, left), max));
        if (s.kept != nullptr) WriteUpTo<DType::kF32>(e, s.kept + i * s.kept_stride + j, left);
        part = hn::Add(part, e);
      }
      const V before = hn::LoadU(d, sums + j);
      const V after = hn::Add(before, part);
      hn::StoreU(after, d, sums + j);
      hn::StoreU(hn::Sub(part, hn::Sub(after, before)), d, lost + j);
    }
  }

  for (int64_t j = 0; j < s.columns; j += lanes) {
    hn::StoreU(Normaliser(d, c, hn::LoadU(d, sums + j)), d, sums + j);
  }
  for (int64_t i = 0; i < s.width; ++i) {
    for (int64_t j = 0; j < s.columns; j += lanes) {
      const int64_t left = kWhole ? lanes : s.columns - j;
      const V normaliser = hn::LoadU(d, sums + j);
      V result;
      if (s.kept != nullptr) {
        const V e = ReadUpTo<DType::kF32>(s.kept + i * s.kept_stride + j, left);
        result = Probability<kType>(d, c, e, normaliser);
      } else {
        const V value = ReadUpTo<kType>(x + i * s.stride + j, left);
        const V distance = Distance(d, c, value, hn::LoadU(d, maxima + j));
        result = c.log ? LogProbability<kType>(d, c, distance, normaliser)
                       : Probability<kType>(d, c, Exponential(d, c, distance), normaliser);
      }
      if constexpr (kType == DType::kF32) {
        if (stream) {
          hn::Stream(result, d, y + i * s.stride + j);
          continue;
        }
      }
      WriteUpTo<kType>(result, y + i * s.stride + j, left);
    }
  }
  if (stream) hwy::FlushStream();
}

template <DType kType>
void SoftmaxOfStrip(const SoftmaxConstants& c, const Strip& s) {
  s.columns % Lanes() == 0 ? SoftmaxOfColumns<kType, true>(c, s)
                           : SoftmaxOfColumns<kType, false>(c, s);
}

template <DType kType>
HWY_INLINE BlockVector GroupResult(const SoftmaxConstants& c, const float* from,
                                   BlockVector normaliser) {
  const BlockTag d;
  return c.log ? LogProbability<kType>(d, c, hn::LoadU(d, from), normaliser)
               : Probability<kType>(d, c, hn::LoadU(d, from), normaliser);
}

// A group's scratch is a vector for its maxima and then its normalisers, and a vector a column.
// Each pass covers every group, so that the long chains of different groups overlap.
template <DType kType>
void SoftmaxAcrossRows(const SoftmaxConstants& constants, const RowGroups& groups) {
  constexpr int64_t kLanes = kBlockLanes;
  const SoftmaxConstants c = constants;
  const RowGroups g = groups;
  const BlockTag d;
  const int64_t width = g.width;
  const int64_t last_four = (width - 1) / 4 * 4;
  const int64_t group_floats = (last_four + 5) * kLanes;
  // A vector holds neighbouring rows, so that rows are written in ascending order.
  const int64_t step = kLanes / 4 * width;
  const BlockVector pre = hn::Set(d, c.pre);

  for (int64_t group = 0; group < g.groups; ++group) {
    const auto* x = reinterpret_cast<const Stored<kType>*>(g.x) + group * kLanes * width;
    float* columns = g.scratch + group * group_floats + kLanes;
    BlockVector max = hn::Set(d, kLowest);
    for (int64_t i = 0; i < width; i += 4) {
      BlockVector v0, v1, v2, v3;
      ReadColumns<kType>(x + i, step, width, v0, v1, v2, v3);
      hn::StoreU(v0 = hn::Mul(v0, pre), d, columns + i * kLanes);
      hn::StoreU(v1 = hn::Mul(v1, pre), d, columns + (i + 1) * kLanes);
      hn::StoreU(v2 = hn::Mul(v2, pre), d, columns + (i + 2) * kLanes);
      hn::StoreU(v3 = hn::Mul(v3, pre), d, columns + (i + 3) * kLanes);
      if (i + 1 < width) v0 = hn::Max(v0, v1);
      if (i + 3 < width) v2 = hn::Max(v2, v3);
      if (i + 2 < width) v0 = hn::Max(v0, v2);
      max = hn::Max(max, v0);
    }
    hn::StoreU(max, d, columns - kLanes);
  }

  const int64_t batch_bytes = g.groups * kLanes * width * sizeof(Stored<kType>);
  for (int64_t group = 0; group < g.groups; ++group) {
    float* columns = g.scratch + group * group_floats + kLanes;
    const BlockVector max = hn::LoadU(d, columns - kLanes);
    BlockVector sum = hn::Zero(d);
    for (int64_t i = 0; i < width; ++i) {
      const int64_t at = (group * width + i) * kLanes * sizeof(Stored<kType>);
      PrefetchAt(g.x, at + batch_bytes);
      PrefetchAt(g.y, at);
      const BlockVector distance = hn::Sub(hn::LoadU(d, columns + i * kLanes), max);
      const BlockVector e = Exponential(d, c, distance);
      hn::StoreU(c.log ? distance : e, d, columns + i * kLanes);
      sum = hn::Add(sum, e);
    }
    hn::StoreU(Normaliser(d, c, sum), d, columns - kLanes);
  }

  for (int64_t group = 0; group < g.groups; ++group) {
    auto* y = reinterpret_cast<Stored<kType>*>(g.y) + group * kLanes * width;
    const float* columns = g.scratch + group * group_floats + kLanes;
    const BlockVector normaliser = hn::LoadU(d, columns - kLanes);
    // Backwards, since a row's last four may spill into the next row, which then overwrites them.
    for (int64_t i = last_four; i >= 0; i -= 4) {
      const float* from = columns + i * kLanes;
      WriteColumns<kType>(GroupResult<kType>(c, from, normaliser),
                          GroupResult<kType>(c, from + kLanes, normaliser),
                          GroupResult<kType>(c, from + 2 * kLanes, normaliser),
                          GroupResult<kType>(c, from + 3 * kLanes, normaliser), y + i, step, width);
    }
  }
}

}  // namespace hone::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // HONE_KERNELS_CPU_SOFTMAX_LANES_INL_H_
