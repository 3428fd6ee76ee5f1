// Cache-blocked matmul around a register microkernel.

#ifndef HONE_KERNELS_MATMUL_CPU_BLOCKED_PLAN_H_
#define HONE_KERNELS_MATMUL_CPU_BLOCKED_PLAN_H_

#include <cstdint>
#include <memory>

#include "kernels/backends/cpu/tile_kernels.h"
#include "kernels/matmul/cpu/blocking.h"
#include "kernels/matmul/cpu/lookahead.h"
#include "kernels/matmul/cpu/matmul_plan.h"

namespace hone::cpu {

// A task is some rows of one block of columns. It walks k block by block: B's block is packed into
// panels as wide as a tile, or read in place; rows of A are packed or read in place; and each tile
// adds to its sums. Between blocks the sums wait in the output if that can hold them, and else in
// scratch. The last block hands each tile to the epilogue while it is in the L1 cache.
class BlockedPlan final : public MatmulPlan {
 public:
  // An operand that is read in place is not transposed, and is f32, or is A in whole pairs of bf16.
  BlockedPlan(const Problem& problem, const Blocking& blocking);

  // A constant B becomes panels that run the whole length of k.
  Preparation preparation() const override;

  std::string Fingerprint() const override;

 private:
  struct Task {
    Product product;
    const float* prepared;  // this product's B, or null
    Range rows;
    Range columns;
    Range depth;
    float* sums;  // of the task's first row and column
    int64_t sums_stride;
  };

  // A block of B. Panel i starts at data + i * panel_stride.
  struct Panels {
    const float* data;
    int64_t panel_stride;
    int64_t row_stride;
    const float* ragged;              // if not null, the copy to read instead of the last panel
    const float* unpacked = nullptr;  // if not null, the first tiles make the whole panels from it
  };

  Needs needs() const override;
  void Pack(const Operands& operands, float* to, const Workspace& workspace) const override;
  void Execute(const Operands& operands, const Workspace& workspace) const override;
  void ExecuteShared(const Operands& operands, const Workspace& workspace) const;
  void MergeParts(const Operands& operands, const Workspace& workspace) const;

  // `sums` is used if the output cannot hold them.
  Task MakeTask(const Operands& operands, int64_t index, Range rows, Range columns,
                float* sums) const;
  Panels LoadPanels(const Task& task, Range depth, float* scratch) const;
  void MultiplyBlock(const Task& task, Range depth, const Panels& panels, float* own) const;
  void MultiplyRows(const Task& task, Range rows, Range depth, const Panels& panels,
                    TileOperands& tile, Lookahead& ahead, float* own) const;

  // The memory of a block of the prepared B, with a stored row for each panel.
  SourceBlock PreparedBlock(const Task& task, Range depth) const;
  // The block of B that this thread will read after the one at `depth`. It may be empty.
  SourceBlock NextBlock(Task task, Range depth) const;
  // Spreads the prefetching of `next` over the tiles that these rows of a task have in one block.
  Lookahead LookAt(const SourceBlock& next, const Task& task, Range rows, Range depth) const;

  // Some processors take as long to divide by a variable as to multiply a small tile.
  int64_t Words(int64_t depth) const { return pack_.word_depth == 1 ? depth : CeilDiv(depth, 2); }
  int64_t PreparedFloats() const { return RoundUp(matmul_.n, by_.nr) * Words(matmul_.k); }

  const Blocking by_;
  const TileKernels tiles_;
  int64_t row_parts_ = 1;
  int64_t column_parts_ = 1;
  int64_t depth_parts_ = 1;
  int64_t kc_;
  int64_t nc_;
  Range edge_;  // the columns after the last whole panel
  int64_t edge_vectors_;
  int64_t a_rows_;  // packed at a time
  int64_t a_stride_;
  int64_t panel_floats_;
  bool sums_in_output_;

  // Scratch, in floats. A thread has a tile, rows of A, and unless they are shared B and the sums.
  int64_t tile_floats_;
  int64_t a_floats_;
  int64_t b_floats_;
  int64_t sums_floats_ = 0;
};

}  // namespace hone::cpu

#endif  // HONE_KERNELS_MATMUL_CPU_BLOCKED_PLAN_H_
