// The sums of a tile are a pack of function parameters, since SVE's vectors cannot be in an array.
// Sum i belongs to row i / kVectors and vector i % kVectors; the compiler merges repeated loads.

#include "kernels/backends/cpu/tile_kernels.h"

#include <cstring>
#include <type_traits>
#include <utility>

#include "kernels/core/shape.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/backends/cpu/tile_kernels.cc"
#include "hwy/foreach_target.h"
#include "kernels/backends/cpu/products-inl.h"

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

// A word of bf16 is only as aligned as its elements.
HWY_INLINE V SplatWord(const float* word) {
  float value;
  std::memcpy(&value, word, sizeof value);
  return Splat(value);
}

// Takes steps along k, kUnroll at a time, while that many are left. Each prefetches kFetched lines.
template <class Product, int kVectors, int kUnroll, int kFetched, class Rows, size_t... kI,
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
      for (int line = 0; line < kFetched; ++line) {
        __builtin_prefetch(reinterpret_cast<const void*>(prefetch + 64 * line));
      }
      ((sums = Product::Add(SplatWord(a.template Row<kI / kVectors>(a_stride) + k),
                            hn::LoadU(D(), b + kI % kVectors * Lanes()), sums)),
       ...);
      b = Opaque(b + b_stride);
      if constexpr (kFetched > 0) prefetch = Opaque(prefetch + prefetch_step);
    }
    a.Advance(kUnroll);
  }
}

// Takes every step, and packs B on the way. It fetches the same rows of a panel further right.
template <int kVectors, class Rows, size_t... kI, class... Vectors>
HWY_INLINE void AdvanceAndCopy(const TileOperands& t, Rows& a, int64_t& left,
                               std::index_sequence<kI...>, Vectors&... sums) {
  const int64_t a_stride = t.a_stride;
  const int64_t b_stride = t.b_stride;
  const float* b = t.b;
#pragma GCC unroll 2
  for (float* copy = t.copy; left > 0; --left) {
#pragma GCC unroll 4
    for (int line = 0; line < kLines<kVectors>; ++line)
      PrefetchAt(b, 64 * (HWY_MAX(2, kLines<kVectors>) + line));
    ((sums = FloatProduct::Add(SplatWord(a.template Row<kI / kVectors>(a_stride)),
                               hn::LoadU(D(), b + kI % kVectors * Lanes()), sums)),
     ...);
#pragma GCC unroll 4
    for (int i = 0; i < kVectors; ++i) {
      hn::StoreU(hn::LoadU(D(), b + i * Lanes()), D(), copy + i * Lanes());
    }
    copy += kVectors * Lanes();
    b = Opaque(b + b_stride);
    a.Advance(1);
  }
}

#if HWY_TARGET == HWY_AVX3
// A tile of one vector waits on its loads of A. So this takes two steps at once: one load gives two
// elements of a row, in turn along the lanes, and two rows of B are interleaved to match.
template <class Rows, size_t... kI, class... Vectors>
HWY_INLINE void AdvanceInPairs(const TileOperands& t, Rows& a, const float*& b, int64_t& left,
                               std::index_sequence<kI...>, Vectors&... sums) {
  const D d;
  const int64_t a_stride = t.a_stride;
  const int64_t b_stride = t.b_stride;
  const int64_t prefetch_step = t.prefetch_step;
  uintptr_t prefetch = t.prefetch != 0 ? t.prefetch : reinterpret_cast<uintptr_t>(b);
  V upper[] = {sums...};
  for (; left >= 2; left -= 2) {
    __builtin_prefetch(reinterpret_cast<const void*>(prefetch));
    __builtin_prefetch(reinterpret_cast<const void*>(prefetch + prefetch_step));
    const V even = hn::LoadU(d, b);
    const V odd = hn::LoadU(d, b + b_stride);
    const V low = hn::InterleaveLower(d, even, odd);
    const V high = hn::InterleaveUpper(d, even, odd);
    const auto add = [&](const float* row, V& low_sum, V& high_sum) HWY_ATTR {
      double pair;
      std::memcpy(&pair, row, sizeof pair);
      const V both = hn::BitCast(d, hn::Set(hn::Repartition<double, D>(), pair));
      low_sum = FloatProduct::Add(both, low, low_sum);
      high_sum = FloatProduct::Add(both, high, high_sum);
    };
    (add(a.template Row<kI>(a_stride), sums, upper[kI]), ...);
    a.Advance(2);
    b = Opaque(b + 2 * b_stride);
    prefetch = Opaque(prefetch + 2 * prefetch_step);
  }
  const auto join = [&](V low_sum, V high_sum) HWY_ATTR {
    const V first = hn::InterleaveLower(d, low_sum, high_sum);
    const V second = hn::InterleaveUpper(d, low_sum, high_sum);
    return hn::Add(hn::InterleaveLower(d, first, second), hn::InterleaveUpper(d, first, second));
  };
  ((sums = join(sums, upper[kI])), ...);
}
#endif

// Only where a mask costs nothing.
constexpr bool kMasks = !HWY_MEM_OPS_MIGHT_FAULT;

template <bool kIsLast>
HWY_INLINE V LoadSums(hn::Mask<D> last, const float* from) {
  if constexpr (kMasks && kIsLast) return hn::MaskedLoad(last, D(), from);
  return hn::LoadU(D(), from);
}

template <bool kIsLast>
HWY_INLINE void StoreSums(V sums, hn::Mask<D> last, float* to) {
  if constexpr (kMasks && kIsLast) return hn::BlendedStore(sums, last, D(), to);
  hn::StoreU(sums, D(), to);
}

template <class Product, int kVectors, size_t... kI, class... Vectors>
HWY_INLINE void Accumulate(const TileOperands& t, std::index_sequence<kI...> all, Vectors... sums) {
  constexpr int kRows = sizeof...(kI) / kVectors;
  const D d;
  const int64_t lanes = Lanes();

  const float* const target = t.partial != nullptr ? t.partial : t.out;
  const int64_t target_stride = t.partial != nullptr ? t.partial_stride : t.out_stride;
  // A shallow tile would be done before its own lines came, so it fetches those of a later one.
  const int64_t ahead = t.depth < 48 && t.partial == nullptr ? 128 * kLines<kVectors> : 0;
#pragma GCC unroll 12
  for (int row = 0; row < kRows; ++row) {
    for (int line = 0; line < kLines<kVectors>; ++line) {
      PrefetchAt(target + row * target_stride, ahead + 64 * line);
    }
  }

  // Only tiles that fill the registers run for long. Unrolled, each row needs a pointer of its own.
  constexpr bool kUnrolled = kFused && sizeof...(kI) == kRegisters * 3 / 4 && kRows <= 8;
  RowsOfA<kRows, kUnrolled ? 1 : 3> a(t.a, t.a_stride);
  const float* b = t.b;
  int64_t left = t.depth;
  if constexpr (std::is_same_v<Product, FloatProduct>) {
    if (t.copy != nullptr) AdvanceAndCopy<kVectors>(t, a, left, all, sums...);
  }
  if constexpr (kUnrolled) {
    if (t.prefetch == 0) {
      Advance<Product, kVectors, 4, 0>(t, a, b, left, all, sums...);
    } else if (t.wide || kLines<kVectors> == 1) {
      Advance<Product, kVectors, 4, kLines<kVectors>>(t, a, b, left, all, sums...);
    } else {
      Advance<Product, kVectors, 4, 1>(t, a, b, left, all, sums...);
    }
  }
#if HWY_TARGET == HWY_AVX3
  if constexpr (kVectors == 1 && std::is_same_v<Product, FloatProduct>) {
    if (left >= 16) AdvanceInPairs(t, a, b, left, all, sums...);
  }
#endif
  Advance<Product, kVectors, 1, kLines<kVectors>>(t, a, b, left, all, sums...);

  const auto last = hn::FirstN(d, t.last_lanes);
  if (const float* partial = t.partial) {
    const int64_t stride = t.partial_stride;
    ((sums = hn::Add(sums, LoadSums<(kI + 1) % kVectors == 0>(
                               last, partial + kI / kVectors * stride + kI % kVectors * lanes))),
     ...);
  }
  float* const out = t.out;
  const int64_t stride = t.out_stride;
  (StoreSums<(kI + 1) % kVectors == 0>(sums, last,
                                       out + kI / kVectors * stride + kI % kVectors * lanes),
   ...);
}

template <class Product, int kVectors, size_t... kI>
HWY_NOINLINE void Run(const TileOperands& t) {
  Accumulate<Product, kVectors>(t, std::index_sequence<kI...>(), (void(kI), hn::Zero(D()))...);
}

// A sum's rounding error grows with the root of its length, so a deep tile starts afresh now and
// then. That keeps it as exact as the BLAS libraries are, however the cache is blocked.
HWY_NOINLINE void RunInParts(TileKernels::Kernel run, TileOperands t, int64_t width,
                             int64_t longest) {
  const int64_t depth = t.depth, step = RoundUp(CeilDiv(depth, CeilDiv(depth, longest)), 4);
  for (int64_t k = 0; k < depth; k += step) {
    t.depth = HWY_MIN(step, depth - k);
    run(t);
    t.a += t.depth;
    t.b += t.depth * t.b_stride;
    t.partial = t.out;
    t.partial_stride = t.out_stride;
    if (t.prefetch != 0) t.prefetch += t.depth * t.prefetch_step;
    if (t.copy != nullptr) t.copy += t.depth * width;
  }
}

template <class Product, int kVectors, size_t... kI>
void Tile(const TileOperands& t) {
  constexpr TileKernels::Kernel kRun = Run<Product, kVectors, kI...>;
  // Their product with a single row is more exact than their others.
  constexpr int64_t kLongest = sizeof...(kI) == kVectors ? 128 : 256;
  const bool is_deep = std::is_same_v<Product, FloatProduct> && t.depth > kLongest;
  is_deep ? RunInParts(kRun, t, kVectors * Lanes(), kLongest) : kRun(t);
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
constexpr TileKernels AllTiles(std::index_sequence<kEntry...>) {
  constexpr int kRows = TileKernels::kMaxRows;
  TileKernels kernels = {.masks = kMasks};
  ((kernels.table[kEntry / kRows][kEntry % kRows] =
        TileIfItFits<Product, kEntry % kRows + 1, kEntry / kRows + 1>(
            std::make_index_sequence<(kEntry % kRows + 1) * (kEntry / kRows + 1)>())),
   ...);
  return kernels;
}

}  // namespace

// Plain data, so that a machine without the instruction set can still work out its configs.
const TileKernels& TilesOf([[maybe_unused]] Isa isa) {
  constexpr std::make_index_sequence<TileKernels::kMaxRows * TileKernels::kMaxVectors> kEntries;
#if HWY_TARGET == HWY_AVX3
  static constexpr TileKernels kPairs = AllTiles<PairProduct>(kEntries);
  if (isa == Isa::kAvx3Bf16) return kPairs;
#endif
  static constexpr TileKernels kFloats = AllTiles<FloatProduct>(kEntries);
  return kFloats;
}

}  // namespace hone::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hone::cpu {

TileKernels TileKernelsFor(Isa isa) {
  TileKernels kernels = HONE_CPU_FOR_ISA(isa, TilesOf)(isa);
  kernels.lanes = HONE_CPU_FOR_ISA(isa, Lanes)();
  return kernels;
}

}  // namespace hone::cpu
#endif
