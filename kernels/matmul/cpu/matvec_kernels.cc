#include "kernels/matmul/cpu/matvec_kernels.h"

#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/matmul/cpu/matvec_kernels.cc"
#include "hwy/foreach_target.h"
#include "kernels/backends/cpu/elements-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hone::cpu::HWY_NAMESPACE {
namespace {

// Stored rows run along k: each gives one sum for each of kCount vectors, by a dot product. Sum i
// belongs to row i / kCount; the compiler merges repeated loads.
template <DType kType, int kCount, size_t... kI, class... Vectors>
HWY_INLINE void Dots(const MatvecOperands& o, const Stored<kType>* rows, int64_t length,
                     int64_t ahead, const float* vectors, float* out, std::index_sequence<kI...>,
                     Vectors... sums) {
  const int64_t stride = o.matrix.stride;
  const int64_t vectors_stride = o.vectors_stride;
  int64_t k = 0;
  for (; k + Lanes() <= length; k += Lanes()) {
    if (ahead != 0) {
      ((kI % kCount == 0 ? PrefetchAt(rows + kI / kCount * stride + k, ahead) : void()), ...);
    }
    ((sums = hn::MulAdd(Read<kType>(rows + kI / kCount * stride + k),
                        hn::LoadU(D(), vectors + kI % kCount * vectors_stride + k), sums)),
     ...);
  }
  if (k < length) {
    ((sums = hn::MulAdd(ReadUpTo<kType>(rows + kI / kCount * stride + k, length - k),
                        hn::LoadU(D(), vectors + kI % kCount * vectors_stride + k), sums)),
     ...);
  }
  ((out[kI % kCount * o.sums_stride + kI / kCount] += hn::GetLane(hn::SumOfLanes(D(), sums))), ...);
}

// Dots for the vectors from `v`, kCount at a time while that many are left. Returns the next.
template <DType kType, int kCount, size_t... kI>
HWY_INLINE int64_t DotGroups(const MatvecOperands& o, int64_t first, int64_t k, int64_t length,
                             int64_t v, std::index_sequence<kI...> all) {
  const SourceBlock& m = o.matrix;
  const auto* rows = reinterpret_cast<const Stored<kType>*>(m.data) + first * m.stride + k;
  for (; v + kCount <= o.count; v += kCount) {
    const int64_t ahead =
        o.prefetch && v + kCount == o.count ? all.size() / kCount * m.stride * sizeof(*rows) : 0;
    Dots<kType, kCount>(o, rows, length, ahead, o.vectors + v * o.vectors_stride + k,
                        o.sums + v * o.sums_stride + first, all, (void(kI), hn::Zero(D()))...);
  }
  return v;
}

// Uses kRows stored rows from `first`, for as many vectors at once as the registers allow.
template <DType kType, int kRows>
HWY_NOINLINE void DotRows(const MatvecOperands& o, int64_t first) {
  constexpr int kCount = kRows > 1 ? 12 / kRows : 1;
  // Rows that are read more than once must stay in the L1 cache.
  const int64_t step = o.count > kCount ? 1024 : o.matrix.depth;
  for (int64_t k = 0; k < o.matrix.depth; k += step) {
    const int64_t length = HWY_MIN(step, o.matrix.depth - k);
    int64_t v = 0;
    if constexpr (kCount > 1) {
      v = DotGroups<kType, kCount>(o, first, k, length, v, std::make_index_sequence<12>());
    }
    DotGroups<kType, 1>(o, first, k, length, v, std::make_index_sequence<kRows>());
  }
}

// Terms are added to each other first, since a running sum is rounded at each step that it takes.
HWY_INLINE void AddTo(float* sums, V terms) {
  hn::StoreU(hn::Add(hn::LoadU(D(), sums), terms), D(), sums);
}

// Stored rows run along the result: each is scaled by one element of the vector and added to it.
template <DType kType, size_t... kRow, class... Vectors>
HWY_INLINE void AddScaled(const Stored<kType>* rows, int64_t stride, int64_t length, int64_t ahead,
                          float* out, std::index_sequence<kRow...>, Vectors... factors) {
  int64_t j = 0;
  for (; j + Lanes() <= length; j += Lanes()) {
    V sum = hn::Zero(D());
    if (ahead != 0) (PrefetchAt(rows + kRow * stride + j, ahead), ...);
    ((sum = hn::MulAdd(Read<kType>(rows + kRow * stride + j), factors, sum)), ...);
    AddTo(out + j, sum);
  }
  if (j < length) {
    V sum = hn::Zero(D());
    ((sum = hn::MulAdd(ReadUpTo<kType>(rows + kRow * stride + j, length - j), factors, sum)), ...);
    AddTo(out + j, sum);
  }
}

template <size_t kI>
HWY_INLINE void AddProduct(const float* factors, V element, V& left, V& right) {
  V& sum = kI % 2 == 0 ? left : right;
  sum = hn::MulAdd(Splat(factors[kI / 2]), element, sum);
}

// Every vector passes a patch of the matrix, two vectors wide, that stays in registers.
template <size_t... kI, class... Vectors>
HWY_INLINE void AddPatch(const MatvecOperands& o, const float* factors, float* out,
                         std::index_sequence<kI...>, Vectors... patch) {
#pragma GCC unroll 2
  for (int64_t v = 0; v < o.count; ++v, factors += o.vectors_stride, out += o.sums_stride) {
    V left = hn::Zero(D()), right = left;
    (AddProduct<kI>(factors, patch, left, right), ...);
    AddTo(out, left);
    AddTo(out + Lanes(), right);
  }
}

// AddScaled for all the vectors at once. Returns how many of the outputs it did.
template <DType kType, size_t... kI>
HWY_INLINE int64_t AddPatches(const MatvecOperands o, const Stored<kType>* rows, int64_t first,
                              std::index_sequence<kI...> all) {
  const int64_t stride = o.matrix.stride;
  const int64_t ahead = sizeof...(kI) / 2 * stride * sizeof(*rows);
  int64_t j = 0;
  for (; j + 2 * Lanes() <= o.matrix.extent; j += 2 * Lanes()) {
    if (o.prefetch) (PrefetchAt(rows + kI / 2 * stride + j + kI % 2 * Lanes(), ahead), ...);
    AddPatch(o, o.vectors + first, o.sums + j, all,
             Read<kType>(rows + kI / 2 * stride + j + kI % 2 * Lanes())...);
  }
  return j;
}

// Uses the stored rows from `first`, for every vector while they are in the cache.
template <DType kType, size_t... kRow>
HWY_NOINLINE void UseRows(const MatvecOperands& o, int64_t first,
                          std::index_sequence<kRow...> all) {
  const SourceBlock& m = o.matrix;
  if (m.along_k) return DotRows<kType, sizeof...(kRow)>(o, first);
  const auto* rows = reinterpret_cast<const Stored<kType>*>(m.data) + first * m.stride;
  const int64_t done =
      o.count == 1 ? 0
                   : AddPatches<kType>(o, rows, first, std::make_index_sequence<2 * all.size()>());
  for (int64_t v = 0; v < o.count && done < m.extent; ++v) {
    const float* vector = o.vectors + v * o.vectors_stride;
    float* sums = o.sums + v * o.sums_stride;
    const int64_t ahead =
        o.prefetch && v + 1 == o.count ? all.size() * m.stride * sizeof(*rows) : 0;
    AddScaled<kType>(rows + done, m.stride, m.extent - done, ahead, sums + done, all,
                     Splat(vector[first + kRow])...);
  }
}

template <DType kType, int kRows>
void Matvec(const MatvecOperands& o) {
  const int64_t rows = o.matrix.along_k ? o.matrix.extent : o.matrix.depth;
  int64_t row = 0;
  for (; row + kRows <= rows; row += kRows) {
    UseRows<kType>(o, row, std::make_index_sequence<kRows>());
  }
  for (; row < rows; ++row) UseRows<kType>(o, row, std::index_sequence<0>());
}

template <DType kType>
MatvecKernel KernelOf(int64_t rows) {
  return rows == 4 ? &Matvec<kType, 4> : rows == 6 ? &Matvec<kType, 6> : &Matvec<kType, 8>;
}

}  // namespace

MatvecKernel MakeMatvecKernel(DType dtype, int64_t rows) {
  if (dtype == DType::kF32) return KernelOf<DType::kF32>(rows);
  return dtype == DType::kF16 ? KernelOf<DType::kF16>(rows) : KernelOf<DType::kBf16>(rows);
}

}  // namespace hone::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hone::cpu {

MatvecKernel MatvecKernelFor(Isa isa, DType dtype, int64_t rows) {
  return HONE_CPU_FOR_ISA(isa, MakeMatvecKernel)(dtype, rows);
}

}  // namespace hone::cpu
#endif
