// Transposition in registers, four columns at a time.

#if defined(HONE_KERNELS_BACKENDS_CPU_TRANSPOSE_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef HONE_KERNELS_BACKENDS_CPU_TRANSPOSE_INL_H_
#undef HONE_KERNELS_BACKENDS_CPU_TRANSPOSE_INL_H_
#else
#define HONE_KERNELS_BACKENDS_CPU_TRANSPOSE_INL_H_
#endif

#include "kernels/backends/cpu/elements-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hone::cpu::HWY_NAMESPACE {

// The widest vector whose 128-bit blocks are known when compiling.
using BlockTag = std::conditional_t<HWY_HAVE_SCALABLE, hn::CappedTag<float, 4>, D>;
using BlockVector = hn::Vec<BlockTag>;

inline constexpr int64_t kBlockLanes = hn::MaxLanes(BlockTag());

// Block i of the vector is the four elements at `from + i * stride`.
template <DType kType, class Tag>
HWY_INLINE hn::Vec<Tag> ReadBlocks(Tag d, const Stored<kType>* from, int64_t stride) {
  if constexpr (hn::MaxLanes(Tag()) <= 4) {
    return Read<kType>(from, d);
  } else {
    const hn::Half<Tag> half;
    return Combine(d, ReadBlocks<kType>(half, from + hn::MaxLanes(half) / 4 * stride, stride),
                   ReadBlocks<kType>(half, from, stride));
  }
}

// Writes in ascending order.
template <DType kType, class Tag>
HWY_INLINE void WriteBlocks(Tag d, hn::Vec<Tag> value, Stored<kType>* to, int64_t stride) {
  if constexpr (hn::MaxLanes(Tag()) <= 4) {
    Write<kType>(value, to, d);
  } else {
    const hn::Half<Tag> half;
    WriteBlocks<kType>(half, LowerHalf(half, value), to, stride);
    WriteBlocks<kType>(half, UpperHalf(half, value), to + hn::MaxLanes(half) / 4 * stride, stride);
  }
}

// Transposes the 4 x 4 matrix that each block position holds across the vectors.
HWY_INLINE void TransposeBlocks([[maybe_unused]] BlockVector& v0, [[maybe_unused]] BlockVector& v1,
                                [[maybe_unused]] BlockVector& v2,
                                [[maybe_unused]] BlockVector& v3) {
#if HWY_TARGET != HWY_SCALAR
  const BlockTag d;
  const BlockVector low02 = hn::InterleaveLower(d, v0, v2);
  const BlockVector high02 = hn::InterleaveUpper(d, v0, v2);
  const BlockVector low13 = hn::InterleaveLower(d, v1, v3);
  const BlockVector high13 = hn::InterleaveUpper(d, v1, v3);
  v0 = hn::InterleaveLower(d, low02, low13);
  v1 = hn::InterleaveUpper(d, low02, low13);
  v2 = hn::InterleaveLower(d, high02, high13);
  v3 = hn::InterleaveUpper(d, high02, high13);
#endif
}

// Gives four columns of kBlockLanes rows. Lane 4b + j is the row at b * block_step + j * step.
template <DType kType>
HWY_INLINE void ReadColumns(const Stored<kType>* from, int64_t step, int64_t block_step,
                            BlockVector& v0, BlockVector& v1, BlockVector& v2, BlockVector& v3) {
  if constexpr (kBlockLanes == 1) step = 1;
  v0 = ReadBlocks<kType>(BlockTag(), from, block_step);
  v1 = ReadBlocks<kType>(BlockTag(), from + step, block_step);
  v2 = ReadBlocks<kType>(BlockTag(), from + 2 * step, block_step);
  v3 = ReadBlocks<kType>(BlockTag(), from + 3 * step, block_step);
  TransposeBlocks(v0, v1, v2, v3);
}

// The inverse of ReadColumns.
template <DType kType>
HWY_INLINE void WriteColumns(BlockVector v0, BlockVector v1, BlockVector v2, BlockVector v3,
                             Stored<kType>* to, int64_t step, int64_t block_step) {
  if constexpr (kBlockLanes == 1) step = 1;
  TransposeBlocks(v0, v1, v2, v3);
  WriteBlocks<kType>(BlockTag(), v0, to, block_step);
  WriteBlocks<kType>(BlockTag(), v1, to + step, block_step);
  WriteBlocks<kType>(BlockTag(), v2, to + 2 * step, block_step);
  WriteBlocks<kType>(BlockTag(), v3, to + 3 * step, block_step);
}

}  // namespace hone::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // HONE_KERNELS_BACKENDS_CPU_TRANSPOSE_INL_H_
