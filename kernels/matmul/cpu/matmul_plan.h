// What every matmul plan does alike: find blocks of the operands, and finish blocks of the result.

#ifndef HONE_KERNELS_MATMUL_CPU_MATMUL_PLAN_H_
#define HONE_KERNELS_MATMUL_CPU_MATMUL_PLAN_H_

#include <cstdint>

#include "kernels/backends/cpu/cpu_plan.h"
#include "kernels/backends/cpu/pack_kernels.h"
#include "kernels/backends/cpu/range.h"
#include "kernels/matmul/cpu/epilogue.h"
#include "kernels/matmul/matmul.h"

namespace hone::cpu {

// Splitting k gives each thread sums for the whole result, which may be at most this many floats.
inline constexpr int64_t kMaxSplitSums = 1 << 18;

class MatmulPlan : public CpuPlan {
 protected:
  // One product of the batch.
  struct Product {
    const std::byte* a;
    const std::byte* b;
    const std::byte* bias;
    std::byte* out;
    const std::byte* residual;
    int64_t b_index;
  };

  MatmulPlan(const Problem& problem, Isa isa);

  // Whether Finish would only copy them.
  static bool SumsAreResults(const Problem& problem);

  Product ProductAt(const Operands& operands, int64_t index) const;
  SourceBlock BlockOfA(const std::byte* a, Range rows, Range depth) const;
  SourceBlock BlockOfB(const std::byte* b, Range columns, Range depth) const;

  // The results that these sums give. Pass it to Finish.
  ResultBlock ResultsOf(const Product& product, Range rows, Range columns, const float* sums,
                        int64_t sums_stride) const;
  void Finish(const ResultBlock& block) const { results_.finish(epilogue_, block); }

  const Matmul matmul_;
  const int64_t element_bytes_;  // of Matmul::real
  const int64_t a_bytes_, out_bytes_;
  const bool sums_are_results_;
  const PackKernels pack_;
  const EpilogueKernels results_;

 private:
  const Epilogue epilogue_;
};

}  // namespace hone::cpu

#endif  // HONE_KERNELS_MATMUL_CPU_MATMUL_PLAN_H_
