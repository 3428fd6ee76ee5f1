#include "kernels/attention/cpu/softmax_steps.h"

#include <cmath>

#include "kernels/attention/attention.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/attention/cpu/softmax_steps.cc"
#include "hwy/foreach_target.h"
#include "kernels/backends/cpu/exponential-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hone::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kRowPitch = Attention::kMostDepth;

HWY_INLINE V At(const float* from) { return hn::LoadU(D(), from); }

// A query that has seen no key keeps weights of 0.
HWY_INLINE V BaseOf(V top) { return hn::IfThenZeroElse(hn::Eq(top, Splat(-HUGE_VALF)), top); }

HWY_INLINE V WeightOf(V score, V base) {
  return PowerOfTwo<DType::kF32>(D(), hn::Mul(hn::Sub(score, base), Splat(kLog2E)));
}

void ScaleValues(float* values, int64_t count, float factor) {
  for (int64_t i = 0; i < count; i += Lanes())
    hn::StoreU(hn::Mul(At(values + i), Splat(factor)), D(), values + i);
}

void AddMask(float* scores, const float* mask, int64_t count, bool selects) {
  for (int64_t i = 0; i < count; i += Lanes()) {
    const V sum = hn::Add(At(scores + i), At(mask + i));
    hn::StoreU(selects ? hn::IfThenElse(hn::Lt(At(mask + i), Splat(0)), At(mask + i), sum) : sum,
               D(), scores + i);
  }
}

void WeighPanel(const QueryPanel& panel, float* all_scores, int64_t keys) {
  const QueryPanel p = panel;
  for (int64_t lane = 0; lane < p.width; lane += Lanes()) {
    float* const scores = all_scores + lane;
    V even = At(p.tops + lane), odd = At(scores + (keys - 1) * p.width);
    for (int64_t j = 0; j + 1 < keys; j += 2) {
      even = hn::Max(even, At(scores + j * p.width));
      odd = hn::Max(odd, At(scores + (j + 1) * p.width));
    }
    const V top = hn::Max(even, odd), base = BaseOf(top);
    const V shrink = WeightOf(At(p.tops + lane), base);
    V total = hn::Zero(D());
#pragma GCC unroll 4
    for (int64_t j = 0; j < keys; ++j) {
      const V weight = WeightOf(At(scores + j * p.width), base);
      hn::StoreU(weight, D(), scores + j * p.width);
      total = hn::Add(total, weight);
    }
    hn::StoreU(top, D(), p.tops + lane);
    hn::StoreU(hn::MulAdd(At(p.totals + lane), shrink, total), D(), p.totals + lane);
    for (float* sum = p.sums + lane; sum < p.sums + p.value_depth * p.width; sum += p.width)
      hn::StoreU(hn::Mul(At(sum), shrink), D(), sum);
  }
}

void WeighRow(const QueryPanel& p, float* scores, int64_t keys) {
  V top = Splat(*p.tops), total = hn::Zero(D());
  for (int64_t j = 0; j < keys; j += Lanes()) top = hn::Max(top, At(scores + j));
  top = hn::MaxOfLanes(D(), top);
  const V base = BaseOf(top), shrink = WeightOf(Splat(*p.tops), base);
  for (int64_t j = 0; j < keys; j += Lanes()) {
    const V weight = WeightOf(At(scores + j), base);
    hn::StoreU(weight, D(), scores + j);
    total = hn::Add(total, weight);
  }
  *p.tops = hn::GetLane(top);
  *p.totals = *p.totals * hn::GetLane(shrink) + hn::GetLane(hn::SumOfLanes(D(), total));
  for (int64_t l = 0; l < p.value_depth; l += Lanes())
    hn::StoreU(hn::Mul(At(p.sums + l), shrink), D(), p.sums + l);
}

template <DType kType>
HWY_INLINE void FetchKey(const KeyRows& rows, int64_t key, int64_t first, int64_t count) {
  constexpr int64_t kSize = sizeof(Stored<kType>);
  for (int64_t at = first; at < first + count && key < rows.keys; at += 64 / kSize)
    __builtin_prefetch(rows.data + (key * rows.stride + at) * kSize, 0, 2);
}

template <DType kType>
void ScoreRows(const float* queries, int64_t rows, const KeyRows& given, const KeyRows& later,
               float* scores, int64_t pitch) {
  const KeyRows k = given;
  for (int64_t j = 0; j < k.keys; ++j) {
    const auto* const key = reinterpret_cast<const Stored<kType>*>(k.data) + j * k.stride;
    FetchKey<kType>(later, j, 0, later.depth);
    for (int64_t i = 0; i < rows; i += 4) {
      const float* const q = queries + i * kRowPitch;
      V s0 = hn::Zero(D()), s1 = s0, s2 = s0, s3 = s0;
      for (int64_t l = 0; l < k.depth; l += Lanes()) {
        const V x = ReadUpTo<kType>(key + l, k.depth - l);
        s0 = hn::MulAdd(x, At(q + l), s0);
        s1 = hn::MulAdd(x, At(q + kRowPitch + l), s1);
        s2 = hn::MulAdd(x, At(q + 2 * kRowPitch + l), s2);
        s3 = hn::MulAdd(x, At(q + 3 * kRowPitch + l), s3);
      }
      const auto put = [&](int64_t row, V sum) HWY_ATTR {
        if (row < rows) scores[row * pitch + j] = hn::GetLane(hn::SumOfLanes(D(), sum));
      };
      put(i, s0), put(i + 1, s1), put(i + 2, s2), put(i + 3, s3);
    }
  }
}

template <DType kType>
void MixRows(const float* weights, int64_t pitch, int64_t rows, const KeyRows& given,
             const KeyRows& later, float* sums) {
  const KeyRows v = given;
  for (int64_t i = 0; i < rows; i += 4) {
    const float* const w = weights + i * pitch;
    for (int64_t l = 0; l < v.depth; l += Lanes()) {
      const auto* const values = reinterpret_cast<const Stored<kType>*>(v.data) + l;
      V s0 = hn::Zero(D()), s1 = s0, s2 = s0, s3 = s0;
      for (int64_t j = 0; j < v.keys; ++j) {
        if (i == 0 && l < later.depth) FetchKey<kType>(later, j, l, 1);
        const V x = ReadUpTo<kType>(values + j * v.stride, v.depth - l);
        s0 = hn::MulAdd(x, Splat(w[j]), s0);
        s1 = hn::MulAdd(x, Splat(w[pitch + j]), s1);
        s2 = hn::MulAdd(x, Splat(w[2 * pitch + j]), s2);
        s3 = hn::MulAdd(x, Splat(w[3 * pitch + j]), s3);
      }
      const auto add = [&](int64_t row, V sum) HWY_ATTR {
        hn::StoreU(hn::Add(At(sums + row * kRowPitch + l), sum), D(), sums + row * kRowPitch + l);
      };
      add(i, s0), add(i + 1, s1), add(i + 2, s2), add(i + 3, s3);
    }
  }
}

template <DType kType>
void FinishRow(const float* sums, float total, int64_t count, std::byte* to) {
  for (int64_t l = 0; l < count; l += Lanes()) {
    WriteUpTo<kType>(total == 0 ? hn::Zero(D()) : hn::Div(At(sums + l), Splat(total)),
                     reinterpret_cast<Stored<kType>*>(to) + l, count - l);
  }
}

template <DType kType>
constexpr AttentionKernels kAttentionKernels = {
    &ScaleValues,      &AddMask,        &WeighPanel,      &WeighRow,
    &ScoreRows<kType>, &MixRows<kType>, &FinishRow<kType>};

}  // namespace

AttentionKernels MakeAttentionKernels(DType dtype) {
  if (dtype == DType::kF32) return kAttentionKernels<DType::kF32>;
  return dtype == DType::kF16 ? kAttentionKernels<DType::kF16> : kAttentionKernels<DType::kBf16>;
}

}  // namespace hone::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hone::cpu {

AttentionKernels AttentionKernelsFor(Isa isa, DType dtype) {
  return HONE_CPU_FOR_ISA(isa, MakeAttentionKernels)(dtype);
}

}  // namespace hone::cpu
#endif
