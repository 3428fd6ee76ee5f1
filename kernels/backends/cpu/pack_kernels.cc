#include "kernels/backends/cpu/pack_kernels.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/backends/cpu/pack_kernels.cc"
#include "hwy/foreach_target.h"
#include "kernels/backends/cpu/transpose-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hone::cpu::HWY_NAMESPACE {
namespace {

// Rows of a block are short and far apart, which the hardware's prefetchers do not follow.
constexpr int64_t kRowsAhead = 8;

template <DType kType>
HWY_INLINE void TransposeFour(const Stored<kType>* from, int64_t from_stride, float* to,
                              int64_t to_stride) {
  BlockVector v0, v1, v2, v3;
  ReadColumns<kType>(from, from_stride, 4 * from_stride, v0, v1, v2, v3);
  hn::StoreU(v0, BlockTag(), to);
  hn::StoreU(v1, BlockTag(), to + to_stride);
  hn::StoreU(v2, BlockTag(), to + 2 * to_stride);
  hn::StoreU(v3, BlockTag(), to + 3 * to_stride);
}

// Row i of the result is column i of the source, padded with zeros to a multiple of kBlockLanes.
template <DType kType>
HWY_NOINLINE void Transpose(const Stored<kType>* from, int64_t from_stride, int64_t rows,
                            int64_t columns, float* to, int64_t to_stride) {
  constexpr int64_t kBytes = sizeof(*from);
  for (int64_t i = 0; i < rows; i += kBlockLanes) {
    const Stored<kType>* band = from + i * from_stride;
    const int64_t height = std::min(kBlockLanes, rows - i);
    int64_t j = 0;
    for (; height == kBlockLanes && j + 4 <= columns; j += 4) {
      if (j * kBytes % 64 == 0) {
        for (int64_t row = kBlockLanes; row < 2 * kBlockLanes; ++row) {
          PrefetchAt(band + j, row * from_stride * kBytes);
        }
      }
      TransposeFour<kType>(band + j, from_stride, to + j * to_stride + i, to_stride);
    }
    for (; j < columns; j += 4) {
      const int64_t width = std::min<int64_t>(4, columns - j);
      Stored<kType> edge[kBlockLanes * 4] = {};
      for (int64_t row = 0; row < height; ++row) {
        const Stored<kType>* source = band + row * from_stride + j;
        if (width == 4) {
          std::memcpy(edge + 4 * row, source, 4 * kBytes);
        } else {
          CopyFew<Stored<kType>, 2>(source, width, edge + 4 * row);
        }
      }
      float turned[4 * kBlockLanes];
      TransposeFour<kType>(edge, 4, turned, kBlockLanes);
      for (int64_t column = 0; column < width; ++column) {
        std::copy_n(turned + column * kBlockLanes, kBlockLanes, to + (j + column) * to_stride + i);
      }
    }
  }
}

template <DType kType>
void PackRows(const SourceBlock& block, float* to, int64_t stride) {
  const SourceBlock a = block;
  const auto* from = reinterpret_cast<const Stored<kType>*>(a.data);
  if (!a.along_k) return Transpose<kType>(from, a.stride, a.depth, a.extent, to, stride);
  for (int64_t i = 0; i < a.extent; ++i) {
    for (int64_t k = 0; k < a.depth; k += Lanes()) {
      const Stored<kType>* source = from + i * a.stride + k;
      PrefetchAt(source, kRowsAhead * a.stride * sizeof(*from));
      hn::StoreU(ReadUpTo<kType>(source, a.depth - k), D(), to + i * stride + k);
    }
  }
}

template <DType kType>
void PackPanels(const SourceBlock& block, int64_t width, float* to, int64_t stride) {
  const SourceBlock b = block;
  const auto* from = reinterpret_cast<const Stored<kType>*>(b.data);
  if (b.along_k) {
    for (int64_t j = 0; j < b.extent; j += width, to += stride) {
      Transpose<kType>(from + j * b.stride, b.stride, std::min(width, b.extent - j), b.depth, to,
                       width);
    }
    return;
  }
  // A few rows at a time: the source is read along its rows, and each panel gets whole lines.
  constexpr int64_t kBand = 4;
  const int64_t ahead = kRowsAhead * b.stride * sizeof(*from);
  for (int64_t k = 0; k < b.depth; k += kBand) {
    const int64_t band = std::min(kBand, b.depth - k);
    float* panel = to + k * width;
    for (int64_t j = 0, column = 0; j < b.extent; j += Lanes(), column += Lanes()) {
      if (column == width) {
        column = 0;
        panel += stride;
      }
      const Stored<kType>* source = from + k * b.stride + j;
      if (HWY_LIKELY(band == kBand && j + Lanes() <= b.extent)) {
#pragma GCC unroll 4
        for (int64_t row = 0; row < kBand; ++row) {
          PrefetchAt(source + row * b.stride, ahead);
          hn::StoreU(Read<kType>(source + row * b.stride), D(), panel + row * width + column);
        }
      } else {
        for (int64_t row = 0; row < band; ++row) {
          hn::StoreU(ReadUpTo<kType>(source + row * b.stride, b.extent - j), D(),
                     panel + row * width + column);
        }
      }
    }
  }
}

#if HWY_TARGET == HWY_AVX3
// Pairs are made from a small f32 block of the ordinary layout. An odd depth ends in a zero.
constexpr int64_t kStagedDepth = 64;
constexpr int64_t kStagedExtent = 64;

SourceBlock PartOf(SourceBlock block, int64_t first, int64_t extent, int64_t k) {
  block.data += 2 * (block.along_k ? first * block.stride + k : k * block.stride + first);
  block.extent = std::min(extent, block.extent - first);
  block.depth = std::min(kStagedDepth, block.depth - k);
  return block;
}

void PackRowsOfPairs(const SourceBlock& a, float* to, int64_t stride) {
  for (int64_t i = 0; a.along_k && i < a.extent; ++i) {
    to[i * stride + (a.depth - 1) / 2] = 0;
    std::memcpy(to + i * stride, a.data + 2 * i * a.stride, 2 * a.depth);
  }
  if (a.along_k) return;
  const hn::Rebind<hwy::bfloat16_t, D> halves;
  const hn::RebindToUnsigned<decltype(halves)> bits;
  alignas(64) float staged[kStagedExtent * kStagedDepth];
  for (int64_t i = 0; i < a.extent; i += kStagedExtent) {
    for (int64_t k = 0; k < a.depth; k += kStagedDepth) {
      const SourceBlock part = PartOf(a, i, kStagedExtent, k);
      PackRows<DType::kBf16>(part, staged, kStagedDepth);
      for (int64_t row = 0; row < part.extent; ++row) {
        auto* target = reinterpret_cast<uint16_t*>(to + (i + row) * stride) + k;
        for (int64_t at = 0; at < part.depth; at += Lanes()) {
          const auto exact = hn::DemoteTo(halves, hn::Load(D(), staged + row * kStagedDepth + at));
          hn::StoreU(hn::BitCast(bits, exact), bits, target + at);
        }
      }
    }
  }
}

// Two stored rows, which run along n, make one row of words. This takes 32 columns of them.
HWY_INLINE void InterleaveLines(const uint16_t* even, const uint16_t* odd, float* to) {
  using Line = uint16_t __attribute__((vector_size(64)));
  Line x, y;
  std::memcpy(&x, even, sizeof x);
  std::memcpy(&y, odd, sizeof y);
  const Line low =
      __builtin_shufflevector(x, y, 0, 32, 1, 33, 2, 34, 3, 35, 4, 36, 5, 37, 6, 38, 7, 39, 8, 40,
                              9, 41, 10, 42, 11, 43, 12, 44, 13, 45, 14, 46, 15, 47);
  const Line high =
      __builtin_shufflevector(x, y, 16, 48, 17, 49, 18, 50, 19, 51, 20, 52, 21, 53, 22, 54, 23, 55,
                              24, 56, 25, 57, 26, 58, 27, 59, 28, 60, 29, 61, 30, 62, 31, 63);
  std::memcpy(to, &low, sizeof low);
  std::memcpy(to + 16, &high, sizeof high);
}

void InterleaveRows(const SourceBlock& block, int64_t width, float* to, int64_t stride) {
  const SourceBlock b = block;
  const hn::RebindToUnsigned<D> du;
  const auto* from = reinterpret_cast<const uint16_t*>(b.data);
  const int64_t ahead = 2 * kRowsAhead * b.stride * sizeof(*from);
  for (int64_t k = 0; k < b.depth; k += 2) {
    float* panel = to + k / 2 * width;
    int64_t j = 0;
    for (; width == 32 && k + 1 < b.depth && j + width <= b.extent; j += width, panel += stride) {
      const uint16_t* const even = from + k * b.stride + j;
      PrefetchAt(even, ahead);
      PrefetchAt(even + b.stride, ahead);
      InterleaveLines(even, even + b.stride, panel);
    }
    for (int64_t column = 0; j < b.extent; j += Lanes(), column += Lanes()) {
      if (column == width) {
        column = 0;
        panel += stride;
      }
      const auto read = [&](int64_t row) HWY_ATTR {
        PrefetchAt(from + row * b.stride + j, ahead);
        return ReadUpTo<DType::kBf16>(from + row * b.stride + j, b.extent - j);
      };
      const V low = hn::BitCast(D(), hn::ShiftRight<16>(hn::BitCast(du, read(k))));
      hn::StoreU(k + 1 < b.depth ? hn::Or(low, read(k + 1)) : low, D(), panel + column);
    }
  }
}

void PackPanelsOfPairs(const SourceBlock& b, int64_t width, float* to, int64_t stride) {
  if (!b.along_k) return InterleaveRows(b, width, to, stride);
  if (b.depth % 2 == 0 && b.stride % 2 == 0)
    return PackPanels<DType::kF32>({b.data, b.extent, b.depth / 2, true, b.stride / 2}, width, to,
                                   stride);
  const hn::RebindToUnsigned<D> du;
  alignas(64) float staged[kStagedDepth * kStagedExtent];
  for (int64_t k = 0; k < b.depth; k += kStagedDepth) {
    for (int64_t j = 0; j < b.extent; j += width) {
      const SourceBlock part = PartOf(b, j, width, k);
      PackPanels<DType::kBf16>(part, width, staged, 0);
      float* panel = to + j / width * stride + k / 2 * width;
      for (int64_t row = 0; row < part.depth; row += 2) {
        for (int64_t column = 0; column < part.extent; column += Lanes()) {
          const float* even = staged + row * width + column;
          const V low = hn::BitCast(D(), hn::ShiftRight<16>(hn::BitCast(du, hn::Load(D(), even))));
          const V high = row + 1 < part.depth ? hn::Load(D(), even + width) : hn::Zero(D());
          hn::StoreU(hn::Or(low, high), D(), panel + row / 2 * width + column);
        }
      }
    }
  }
}
#endif

template <DType kType>
constexpr PackKernels kKernels = {1, &PackRows<kType>, &PackPanels<kType>};

}  // namespace

PackKernels MakePackKernels([[maybe_unused]] Isa isa, DType dtype) {
#if HWY_TARGET == HWY_AVX3
  if (isa == Isa::kAvx3Bf16) return {2, &PackRowsOfPairs, &PackPanelsOfPairs};
#endif
  if (dtype == DType::kF32) return kKernels<DType::kF32>;
  return dtype == DType::kF16 ? kKernels<DType::kF16> : kKernels<DType::kBf16>;
}

}  // namespace hone::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hone::cpu {

PackKernels PackKernelsFor(Isa isa, DType dtype) {
  return HONE_CPU_FOR_ISA(isa, MakePackKernels)(isa, dtype);
}

}  // namespace hone::cpu
#endif
