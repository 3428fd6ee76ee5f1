// A product so small that finding its tiles would take as long as multiplying them. They are listed
// in advance.

#ifndef HONE_KERNELS_MATMUL_CPU_TINY_PLAN_H_
#define HONE_KERNELS_MATMUL_CPU_TINY_PLAN_H_

#include <vector>

#include "kernels/backends/cpu/tile_kernels.h"
#include "kernels/matmul/cpu/blocking.h"
#include "kernels/matmul/cpu/matmul_plan.h"

namespace hone::cpu {

class TinyPlan final : public MatmulPlan {
 public:
  // For f32 with no transposes. Each product must be one task, of whole vectors, with no epilogue.
  static bool Suits(const Problem& problem, const Blocking& by) {
    const Matmul& p = MatmulOf(problem);
    return std::max({p.m, p.n, p.k}) <= 64 && p.n % (by.nr / by.vectors) == 0 &&
           (by.threads == 1 || by.split == Split::kBatch) && SumsAreResults(problem);
  }

  TinyPlan(const Problem& problem, const Blocking& by)
      : MatmulPlan(problem, by.isa), threads_(by.threads) {
    const Matmul& p = matmul_;
    const TileKernels kernels = TileKernelsFor(by.isa);
    const int64_t bands = CeilDiv(p.m, by.mr);
    for (int64_t j = 0; j < p.n; j += by.nr) {
      for (int64_t band = 0; band < bands; ++band) {
        const int64_t i = p.m * band / bands, rows = p.m * (band + 1) / bands - i;
        const int64_t vectors = std::min<int64_t>(p.n - j, by.nr) / kernels.lanes;
        tiles_.push_back({kernels.Find(rows, vectors), i * p.k, j, i * p.n + j});
      }
    }
    common_ = {.a_stride = p.k,
               .b_stride = p.n,
               .depth = p.k,
               .out_stride = p.n,
               .last_lanes = kernels.lanes};
  }

  std::string Fingerprint() const override {
    return FingerprintOf(tiles_.empty() ? nullptr : tiles_[0].kernel, threads_, tiles_.size());
  }

 private:
  struct Tile {
    TileKernels::Kernel kernel;
    int64_t a, b, out;  // offsets
  };

  Needs needs() const override { return {threads_}; }

  void Execute(const Operands& operands, const Workspace& workspace) const override {
    const auto multiply = [&](int64_t index, int) {
      const Product product = ProductAt(operands, index);
      TileOperands each = common_;
      for (const Tile& tile : tiles_) {
        each.a = reinterpret_cast<const float*>(product.a) + tile.a;
        each.b = reinterpret_cast<const float*>(product.b) + tile.b;
        each.out = reinterpret_cast<float*>(product.out) + tile.out;
        tile.kernel(each);
      }
    };
    matmul_.batch == 1 ? multiply(0, 0) : workspace.For(matmul_.batch, multiply);
  }

  const int threads_;
  TileOperands common_;
  std::vector<Tile> tiles_;
};

}  // namespace hone::cpu

#endif  // HONE_KERNELS_MATMUL_CPU_TINY_PLAN_H_
