// Softmax along the last axis, with vectors along each row.

#ifndef HONE_KERNELS_SOFTMAX_CPU_ROWS_PLAN_H_
#define HONE_KERNELS_SOFTMAX_CPU_ROWS_PLAN_H_

#include <cstdint>
#include <vector>

#include "kernels/backends/cpu/cpu_plan.h"
#include "kernels/core/config.h"
#include "kernels/softmax/cpu/softmax_kernels.h"
#include "kernels/softmax/softmax.h"

namespace hone::cpu {

// With three passes, each pass covers a block of whole rows before the next starts.
//
// With two, a row is cut into pieces. The first pass finds a piece's maximum and, while the piece
// is still in the L1 cache, its sum against that maximum; the second writes each piece with a
// factor that accounts for the others. Threads can then share the pieces of one row.
class RowsPlan final : public CpuPlan {
 public:
  // Exponentials that are kept outside the output take at most this many floats a row.
  static constexpr int64_t kMaxKeptWidth = 1 << 18;

  RowsPlan(const Problem& problem, const Config& config);

  std::string Fingerprint() const override;

 private:
  Needs needs() const override;
  void Execute(const Operands& operands, const Workspace& workspace) const override;

  // The segments from element `first`, with their statistics and exponentials in `scratch`.
  Segments At(const Operands& operands, int64_t first, float* scratch) const;
  Segments Piece(Segments row, int64_t index) const;

  void RunBlock(const Segments& block) const;
  void SumPieces(const Segments& row, int64_t begin, int64_t end) const;
  void CombinePieces(const Segments& row) const;
  void WritePieces(const Segments& row, int64_t begin, int64_t end) const;
  void RunSplitRow(const Segments& row, const Workspace& workspace) const;

  SoftmaxConstants constants_;
  SoftmaxKernels kernels_;
  SoftmaxKernels::Pass sum_;
  std::vector<float> table_;
  int64_t rows_;
  int64_t width_;
  int64_t element_bytes_;
  int threads_;
  bool online_;
  bool split_;
  bool stream_;
  bool keep_in_output_;
  bool keep_in_scratch_;
  int64_t block_rows_;
  int64_t piece_;
  int64_t pieces_;
  int64_t statistics_;  // floats for the maxima, and as many for the sums
};

}  // namespace hone::cpu

#endif  // HONE_KERNELS_SOFTMAX_CPU_ROWS_PLAN_H_
