// Softmax with one row in each lane, so that nothing is reduced across a vector. Rows along an
// inner axis lie that way in memory; short contiguous rows are transposed in registers.

#if defined(HONE_KERNELS_SOFTMAX_CPU_SOFTMAX_LANES_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef HONE_KERNELS_SOFTMAX_CPU_SOFTMAX_LANES_INL_H_
#undef HONE_KERNELS_SOFTMAX_CPU_SOFTMAX_LANES_INL_H_
#else
#define HONE_KERNELS_SOFTMAX_CPU_SOFTMAX_LANES_INL_H_
#endif

#include <algorithm>

#include "kernels/backends/cpu/transpose-inl.h"
#include "kernels/softmax/cpu/softmax_steps-inl.h"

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

  if (s.passes & Strip::kMaxima) std::fill_n(maxima, line, kLowest);
  for (int64_t band = 0; s.passes & Strip::kMaxima && band < s.width; band += kBand) {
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

  if (s.passes & Strip::kSums) std::fill_n(sums, 2 * line, 0.0f);
  for (int64_t band = 0; s.passes & Strip::kSums && band < s.width; band += kBand) {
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
        const V e = Exponential<kType>(d, c, Distance(d, c, ReadUpTo<kType>(from, left), max));
        if (s.kept != nullptr) WriteUpTo<DType::kF32>(e, s.kept + i * s.kept_stride + j, left);
        part = hn::Add(part, e);
      }
      const V before = hn::LoadU(d, sums + j);
      const V after = hn::Add(before, part);
      hn::StoreU(after, d, sums + j);
      hn::StoreU(hn::Sub(part, hn::Sub(after, before)), d, lost + j);
    }
  }

  if (!(s.passes & Strip::kWrite)) return;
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
                       : Probability<kType>(d, c, Exponential<kType>(d, c, distance), normaliser);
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
                                   const float* normaliser_at) {
  const BlockTag d;
  const BlockVector normaliser = hn::LoadU(d, normaliser_at);
  return c.log ? LogProbability<kType>(d, c, hn::LoadU(d, from), normaliser)
               : Probability<kType>(d, c, hn::LoadU(d, from), normaliser);
}

// A group's scratch is a vector for each column of a slab. Before those stands a vector for each
// row's maximum and then its normaliser, and three more that go round the rows again.
// Each pass covers every group, so that the long chains of different groups overlap.
template <DType kType>
void SoftmaxAcrossRows(const SoftmaxConstants& constants, const RowGroups& groups) {
  constexpr int64_t kLanes = kBlockLanes;
  const SoftmaxConstants c = constants;
  const RowGroups g = groups;
  const BlockTag d;
  const int64_t slab = g.width * g.inner;
  const int64_t last_four = (slab - 1) / 4 * 4;
  const int64_t head_floats = (g.inner + 3) * kLanes;
  const int64_t group_floats = head_floats + (last_four + 4) * kLanes;
  // A vector holds neighbouring slabs, so that they are written in ascending order.
  const int64_t step = kLanes / 4 * slab;
  const BlockVector pre = hn::Set(d, c.pre);

  for (int64_t group = 0; group < g.groups; ++group) {
    const auto* x = reinterpret_cast<const Stored<kType>*>(g.x) + group * kLanes * slab;
    float* head = g.scratch + group * group_floats;
    float* columns = head + head_floats;
    BlockVector max = hn::Set(d, kLowest);
    for (int64_t i = 0; i < slab; i += 4) {
      BlockVector v0, v1, v2, v3;
      ReadColumns<kType>(x + i, step, slab, v0, v1, v2, v3);
      hn::StoreU(v0 = hn::Mul(v0, pre), d, columns + i * kLanes);
      hn::StoreU(v1 = hn::Mul(v1, pre), d, columns + (i + 1) * kLanes);
      hn::StoreU(v2 = hn::Mul(v2, pre), d, columns + (i + 2) * kLanes);
      hn::StoreU(v3 = hn::Mul(v3, pre), d, columns + (i + 3) * kLanes);
      if (i + 1 < slab) v0 = hn::Max(v0, v1);
      if (i + 3 < slab) v2 = hn::Max(v2, v3);
      if (i + 2 < slab) v0 = hn::Max(v0, v2);
      max = hn::Max(max, v0);
    }
    hn::StoreU(max, d, head);
    // With an inner axis, that was the maximum of several rows together.
    for (int64_t row = 0; g.inner > 1 && row < g.inner; ++row) {
      max = hn::Set(d, kLowest);
      for (int64_t i = row; i < slab; i += g.inner) {
        max = hn::Max(max, hn::LoadU(d, columns + i * kLanes));
      }
      hn::StoreU(max, d, head + row * kLanes);
    }
  }

  const int64_t batch_bytes = g.groups * kLanes * slab * sizeof(Stored<kType>);
  for (int64_t group = 0; group < g.groups; ++group) {
    float* head = g.scratch + group * group_floats;
    float* columns = head + head_floats;
    for (int64_t row = 0; row < g.inner; ++row) {
      const BlockVector max = hn::LoadU(d, head + row * kLanes);
      BlockVector sum = hn::Zero(d);
      for (int64_t i = row; i < slab; i += g.inner) {
        const int64_t at = (group * slab + i) * kLanes * sizeof(Stored<kType>);
        PrefetchAt(g.x, at + batch_bytes);
        PrefetchAt(g.y, at);
        const BlockVector distance = hn::Sub(hn::LoadU(d, columns + i * kLanes), max);
        const BlockVector e = Exponential<kType>(d, c, distance);
        hn::StoreU(c.log ? distance : e, d, columns + i * kLanes);
        sum = hn::Add(sum, e);
      }
      const BlockVector normaliser = Normaliser(d, c, sum);
      for (int64_t i = row; i < g.inner + 3; i += g.inner) {
        hn::StoreU(normaliser, d, head + i * kLanes);
      }
    }
  }

  const int64_t last_row = last_four % g.inner;
  const int64_t row_step = 4 % g.inner;
  for (int64_t group = 0; group < g.groups; ++group) {
    auto* y = reinterpret_cast<Stored<kType>*>(g.y) + group * kLanes * slab;
    const float* head = g.scratch + group * group_floats;
    // Backwards, since a slab's last four may spill into the next, which then overwrites them.
    for (int64_t i = last_four, row = last_row; i >= 0; i -= 4) {
      const float* from = head + head_floats + i * kLanes;
      const float* by = head + row * kLanes;
      WriteColumns<kType>(
          GroupResult<kType>(c, from, by), GroupResult<kType>(c, from + kLanes, by + kLanes),
          GroupResult<kType>(c, from + 2 * kLanes, by + 2 * kLanes),
          GroupResult<kType>(c, from + 3 * kLanes, by + 3 * kLanes), y + i, step, slab);
      row += row < row_step ? g.inner - row_step : -row_step;
    }
  }
}

}  // namespace hone::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // HONE_KERNELS_SOFTMAX_CPU_SOFTMAX_LANES_INL_H_
