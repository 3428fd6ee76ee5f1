// The loops round the microkernels. Threads share blocks of rows and ranges of columns. For each
// strip of columns and each slice of K, the block's tiles take turns, and between them they fetch
// the next slice.

#ifndef HONE_KERNELS_MATMUL_QUANTIZED_CPU_PANEL_PLAN_H_
#define HONE_KERNELS_MATMUL_QUANTIZED_CPU_PANEL_PLAN_H_

#include "kernels/matmul/cpu/matmul_plan.h"
#include "kernels/matmul/quantized/cpu/panel_tiles.h"

namespace hone::cpu {

struct PanelLoops {
  Isa isa = Isa::kBaseline;
  Dot dot = Dot::kFloats;
  Held held = Held::kBytes;   // if B holds something else, each slice is unpacked first
  int rows = 1, vectors = 1;  // of a tile
  int64_t height = 1;         // the most rows in a block
  int64_t depth = 0;          // of a slice; a multiple of kStepDepth
  int threads = 1;
  bool shares_a =
      false;  // all of A is converted first. Otherwise each thread converts what it needs
};

class PanelPlan final : public MatmulPlan {
 public:
  PanelPlan(const Problem& problem, const PanelLoops& loops);

  Preparation preparation() const override;
  std::string Fingerprint() const override;

 private:
  // Converted rows of A.
  struct Rows {
    std::byte* a;
    SpanOfA* spans;
  };
  // A thread's scratch.
  struct Own {
    int64_t* block;  // that `rows` holds
    float *sums, *carried;
    std::byte *unpacked, *packed;
    Rows rows;
    int64_t bytes;
  };

  Needs needs() const override;
  void Pack(const Operands& operands, float* to, const Workspace& workspace) const override;
  void Execute(const Operands& operands, const Workspace& workspace) const override;

  void PackOne(const Operands& operands, int64_t from, int64_t to, const PanelOffsets& at,
               std::byte* packed) const;
  Own OwnAt(float* scratch) const;
  Rows RowsAt(std::byte* first, int64_t block) const;
  Range Block(int64_t index) const;
  void Convert(const Product& product, Range block, Range tiles, const Rows& to) const;
  Strip StripAt(const Operands& operands, Range panels, const Own& own) const;
  void Multiply(const Product& product, Range block, const Rows& rows, Range panels, Strip strip,
                const Own& own) const;
  void Store(const Product& product, Range rows, Range panels, float* sums) const;

  const Quantized& q_;
  const PanelLoops loops_;
  const PanelTileKernels& kernels_;
  const ByteRowKernels bytes_;
  const Held stored_;
  const PanelOffsets whole_;
  const TileFormat format_;
  const int64_t strip_panels_;
  const int64_t blocks_, height_;
  const int64_t rows_bytes_;  // of one block
};

}  // namespace hone::cpu

#endif  // HONE_KERNELS_MATMUL_QUANTIZED_CPU_PANEL_PLAN_H_
