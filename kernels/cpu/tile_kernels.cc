// The sums of a tile are a pack of function parameters, since SVE's vectors cannot be in an array.
// Sum i belongs to row i / kVectors and vector i % kVectors; the compiler merges repeated loads.

#include "kernels/cpu/tile_kernels.h"

#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/tile_kernels.cc"
#include "hwy/foreach_target.h"
#include "kernels/cpu/products-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hone::cpu::HWY_NAMESPACE {
namespace {

// Beside the sums there is a row of B, an element of A, and with no fused multiply-add a product.
constexpr bool Fits(int rows, int vectors) {
  const int sums = rows * vectors;
  return sums <= kRegisters * 3 / 4 && sums + vectors + (kFused ? 1 : 2) <= kRegisters &&
         vectors * 4 < kRegisters;
}

// Hides how a pointer moves, so that the compiler does not keep one for every row of A.
template <class Pointer>
HWY_INLINE Pointer Opaque(Pointer pointer) {
  asm("" : "+r"(pointer));
  return pointer;
}

template <int kVectors>
constexpr int kLines = (kVectors * HWY_MIN(kMaxLanes, 16) + 15) / 16;

// Pointers to the rows of A. One reaches kReach rows, through x86's addressing modes.
template <int kRows, int kReach>
struct RowsOfA {
  HWY_INLINE RowsOfA(const float* a, int64_t stride)
      : first(a), rest(a + kReach * stride, stride) {}

  template <int kRow>
  HWY_INLINE const float* Row(int64_t stride) const {
    if constexpr (kRow < kReach)
      return first + kRow * stride;
    else
      return rest.template Row<kRow - kReach>(stride);
  }

  HWY_INLINE void Advance(int steps) {
    first = Opaque(first + steps);
    rest.Advance(steps);
  }

  const float* first;
  RowsOfA<HWY_MAX(kRows - kReach, 0), kReach> rest;
};

template <int kReach>
struct RowsOfA<0, kReach> {
  HWY_INLINE RowsOfA(const float*, int64_t) {}
  HWY_INLINE void Advance(int) {}
};

// Takes steps along k, kUnroll at a time, while that many are left.
template <class Product, int kVectors, int kUnroll, bool kPrefetch, class Rows, size_t... kI,
          class... Vectors>
HWY_INLINE void Advance(const TileOperands& t, Rows& a, const float*& b, int64_t& left,
                        std::index_sequence<kI...>, Vectors&... sums) {
  const int64_t a_stride = t.a_stride;
  const int64_t b_stride = t.b_stride;
  const int64_t prefetch_step = t.prefetch_step;
  uintptr_t prefetch = t.prefetch != 0 ? t.prefetch : reinterpret_cast<uintptr_t>(b);
  for (; left >= kUnroll; left -= kUnroll) {
#pragma GCC unroll 4
    for (int k = 0; k < kUnroll; ++k) {
#pragma GCC unroll 4
      for (int line = 0; line < kPrefetch * kLines<kVectors>; ++line) {
        __builtin_prefetch(reinterpret_cast<const void*>(prefetch + 64 * line));
      }
      ((sums = Product::Add(Splat(a.template Row<kI / kVectors>(a_stride)[k]),
                            hn::LoadU(D(), b + kI % kVectors * Lanes()), sums)),
       ...);
      b = Opaque(b + b_stride);
      if constexpr (kPrefetch) prefetch = Opaque(prefetch + prefetch_step);
    }
    a.Advance(kUnroll);
  }
}

template <class Product, int kVectors, size_t... kI, class... Vectors>
HWY_INLINE void Accumulate(const TileOperands& t, std::index_sequence<kI...> all, Vectors... sums) {
  constexpr int kRows = sizeof...(kI) / kVectors;
  const D d;
  const int64_t lanes = Lanes();

  const float* const target = t.partial != nullptr ? t.partial : t.out;
  const int64_t target_stride = t.partial != nullptr ? t.partial_stride : t.out_stride;
#pragma GCC unroll 12
  for (int row = 0; row < kRows; ++row) {
    for (int line = 0; line < kLines<kVectors>; ++line) {
      PrefetchAt(target + row * target_stride, 64 * line);
    }
  }

  // Only tiles that fill the registers run for long. Unrolled, each row needs a pointer of its own.
  constexpr bool kUnrolled = kFused && sizeof...(kI) == kRegisters * 3 / 4 && kRows <= 8;
  RowsOfA<kRows, kUnrolled ? 1 : 3> a(t.a, t.a_stride);
  const float* b = t.b;
  int64_t left = t.depth;
  if constexpr (kUnrolled) {
    if (t.prefetch == 0) {
      Advance<Product, kVectors, 4, false>(t, a, b, left, all, sums...);
    } else {
      Advance<Product, kVectors, 4, true>(t, a, b, left, all, sums...);
    }
  }
  Advance<Product, kVectors, 1, true>(t, a, b, left, all, sums...);

  if (const float* partial = t.partial) {
    const int64_t stride = t.partial_stride;
    ((sums = hn::Add(sums, hn::LoadU(d, partial + kI / kVectors * stride + kI % kVectors * lanes))),
     ...);
  }
  float* const out = t.out;
  const int64_t stride = t.out_stride;
  (hn::StoreU(sums, d, out + kI / kVectors * stride + kI % kVectors * lanes), ...);
}

template <class Product, int kVectors, size_t... kI>
void Tile(const TileOperands& t) {
  Accumulate<Product, kVectors>(t, std::index_sequence<kI...>(), (void(kI), hn::Zero(D()))...);
}

template <class Product, int kRows, int kVectors, size_t... kI>
constexpr TileKernels::Kernel TileIfItFits(std::index_sequence<kI...>) {
  if constexpr (Fits(kRows, kVectors)) {
    return &Tile<Product, kVectors, kI...>;
  } else {
    return nullptr;
  }
}

template <class Product, size_t... kEntry>
TileKernels AllTiles(std::index_sequence<kEntry...>) {
  constexpr int kRows = TileKernels::kMaxRows;
  TileKernels kernels = {.lanes = Lanes()};
  ((kernels.table[kEntry / kRows][kEntry % kRows] =
        TileIfItFits<Product, kEntry % kRows + 1, kEntry / kRows + 1>(
            std::make_index_sequence<(kEntry % kRows + 1) * (kEntry / kRows + 1)>())),
   ...);
  return kernels;
}

}  // namespace

TileKernels MakeTileKernels([[maybe_unused]] Isa isa) {
  constexpr std::make_index_sequence<TileKernels::kMaxRows * TileKernels::kMaxVectors> kEntries;
#if HWY_TARGET == HWY_AVX3
  if (isa == Isa::kAvx3Bf16) return AllTiles<PairProduct>(kEntries);
#endif
  return AllTiles<FloatProduct>(kEntries);
}

}  // namespace hone::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hone::cpu {

TileKernels TileKernelsFor(Isa isa) { return HONE_CPU_FOR_ISA(isa, MakeTileKernels)(isa); }

}  // namespace hone::cpu
#endif
