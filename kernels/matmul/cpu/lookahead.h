// Shares out the prefetching of one block among the tiles that are multiplied before it is needed,
// so that memory and the multipliers work at the same time.

#ifndef HONE_KERNELS_MATMUL_CPU_LOOKAHEAD_H_
#define HONE_KERNELS_MATMUL_CPU_LOOKAHEAD_H_

#include <algorithm>
#include <cstdint>
#include <utility>

#include "kernels/backends/cpu/pack_kernels.h"
#include "kernels/backends/cpu/tile_kernels.h"
#include "kernels/core/shape.h"

namespace hone::cpu {

// Each tile gets a piece of one stored row, in order. Where rows are many and short, it gets one
// line of each row instead. If the tiles are too few even for that, some of the block is left out.
class Lookahead {
 public:
  Lookahead() = default;

  // A tile takes `steps` steps along k.
  Lookahead(const SourceBlock& block, int64_t element_bytes, int64_t tiles, int64_t steps)
      : row_(reinterpret_cast<uintptr_t>(block.data)),
        stride_(block.stride * element_bytes),
        rows_(block.along_k ? block.extent : block.depth),
        row_bytes_((block.along_k ? block.depth : block.extent) * element_bytes) {
    if (row_bytes_ == 0) rows_ = 0;
    if (rows_ == 0) return;
    if (stride_ == row_bytes_) row_bytes_ *= std::exchange(rows_, 1);
    if (tiles < rows_ && row_bytes_ < kLine * rows_) {
      piece_ = kLine;
      step_ = stride_;
      stride_ *= steps;
      rows_ = CeilDiv(rows_, steps);
      return;
    }
    // A piece is at least a few lines, which lets later tiles run without prefetching.
    const int64_t pieces = std::clamp<int64_t>(tiles / rows_, 1, CeilDiv(row_bytes_, 8 * kLine));
    piece_ = CeilDiv(row_bytes_, pieces);
    step_ = CeilDiv(piece_, steps);
    wide_ = step_ > kLine;
  }

  void Assign(TileOperands& tile) {
    tile.prefetch = rows_ > 0 ? row_ + offset_ : 0;
    tile.prefetch_step = rows_ > 0 ? step_ : 0;
    tile.wide = wide_;
    if (rows_ > 0 && (offset_ += piece_) >= row_bytes_) {
      offset_ = 0;
      row_ += stride_;
      --rows_;
    }
  }

 private:
  static constexpr int64_t kLine = 64;

  uintptr_t row_ = 0;
  int64_t stride_ = 0;
  int64_t rows_ = 0;
  int64_t row_bytes_ = 0;
  int64_t offset_ = 0;
  int64_t piece_ = 0;
  int64_t step_ = 0;
  bool wide_ = false;
};

}  // namespace hone::cpu

#endif  // HONE_KERNELS_MATMUL_CPU_LOOKAHEAD_H_
