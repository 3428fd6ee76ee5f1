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
  const bool fused = HWY_NATIVE_FMA && HWY_TARGET != HWY_BASELINE_SCALAR;
  const int sums = rows * vectors;
  return sums <= kRegisters * 3 / 4 && sums + vectors + (fused ? 1 : 2) <= kRegisters &&
         vectors * 4 < kRegisters;
}

// Hides how a pointer moves, so that the compiler does not keep one for every row of A.
HWY_INLINE const float* Opaque(const float* pointer) {
  asm("" : "+r"(pointer));
  return pointer;
}

template <class Product, int kVectors, size_t... kI, class... Vectors>
HWY_INLINE void Accumulate(const TileOperands& t, std::index_sequence<kI...>, Vectors... sums) {
  constexpr int kRows = sizeof...(kI) / kVectors;
  constexpr int kLines = (kVectors * HWY_MIN(kMaxLanes, 16) + 15) / 16;
  const D d;
  const int64_t lanes = Lanes();
  const int64_t a_stride = t.a_stride;
  const int64_t b_stride = t.b_stride;
  const int64_t prefetch_bytes = t.prefetch_bytes;

  const float* const target = t.partial != nullptr ? t.partial : t.out;
  const int64_t target_stride = t.partial != nullptr ? t.partial_stride : t.out_stride;
#pragma GCC unroll 12
  for (int row = 0; row < kRows; ++row) {
    for (int line = 0; line < kLines; ++line) PrefetchAt(target + row * target_stride, 64 * line);
  }

  // One pointer reaches three rows through x86's addressing modes.
  constexpr int kPointers = (kRows + 2) / 3;
  const float* a[kPointers];
#pragma GCC unroll 4
  for (int i = 0; i < kPointers; ++i) a[i] = t.a + 3 * i * a_stride;
  const float* b = t.b;
  for (int64_t left = t.depth; left > 0; --left) {
#pragma GCC unroll 4
    for (int line = 0; line < kLines; ++line) PrefetchAt(b, prefetch_bytes + 64 * line);
    ((sums = Product::Add(Splat(a[kI / kVectors / 3][kI / kVectors % 3 * a_stride]),
                          hn::LoadU(d, b + kI % kVectors * lanes), sums)),
     ...);
#pragma GCC unroll 4
    for (int i = 0; i < kPointers; ++i) a[i] = Opaque(a[i] + 1);
    b = Opaque(b + b_stride);
  }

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
