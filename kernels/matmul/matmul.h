// Matmul as a kernel sees it. declaration.cc has it as a user states it.

#ifndef HONE_KERNELS_MATMUL_MATMUL_H_
#define HONE_KERNELS_MATMUL_MATMUL_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "kernels/core/problem.h"
#include "kernels/matmul/activation.h"

namespace hone {

struct Quantized;

// A batch of m x k by k x n products, written densely to [batch, m, n]. Vectors and the 3-D forms
// are gone, and a batch that shares B is folded into m where the layout allows. k may be 0.
struct Matmul {
  // Which operands one product of the batch uses, or the step from one product to the next.
  struct Offsets {
    int64_t a = 0;     // in whole matrices
    int64_t b = 0;     // in whole matrices
    int64_t bias = 0;  // in elements
  };
  struct BatchDim {
    int64_t size = 1;
    Offsets stride;  // 0 where an operand is broadcast
  };
  static constexpr int kMaxBatchDims = 5;

  // What the bias varies with, inside one product. kNone also stands for beta = 0.
  enum class Bias { kNone, kScalar, kPerColumn, kPerRow, kFull };

  // `inputs` start with A, B, perhaps the bias, and perhaps the residual.
  static absl::StatusOr<Matmul> From(const ProblemSpec& spec, absl::Span<const TensorSpec> inputs);

  Offsets OffsetsOf(int64_t batch_index) const;

  // Seen as a matrix times a few vectors, which are A's rows or B's columns.
  int64_t vectors() const { return m < n ? m : n; }
  bool matrix_runs_along_k() const { return m <= n ? transpose_b : !transpose_a; }

  int64_t m = 0;
  int64_t n = 0;
  int64_t k = 0;
  bool transpose_a = false;  // A is stored k x m
  bool transpose_b = false;  // B is stored n x k

  int64_t batch = 1;
  int64_t a_matrices = 1;
  int64_t b_matrices = 1;
  std::vector<BatchDim> batch_dims;  // outermost first; empty when batch is 1

  // The bias of (i, j) is at OffsetsOf(…).bias + i * bias_row_stride + j * bias_column_stride.
  Bias bias = Bias::kNone;
  int64_t bias_row_stride = 0;
  int64_t bias_column_stride = 0;  // 0 or 1

  double alpha = 1;
  double beta = 1;
  Activation activation;
  std::optional<size_t> residual;  // which input is added last; it is laid out like the result
  bool tf32 = false;               // a permission: exact f32 is always right too
  bool constant_b = false;         // B may be packed once, by Plan::Prepare

  Shape output_shape;  // as the user sees it

  DType real = DType::kF32;                    // of the bias, the residual and a float result
  std::shared_ptr<const Quantized> quantized;  // null if B holds floats
};

inline const Matmul& MatmulOf(const Problem& problem) { return *problem.form<Matmul>(); }

std::vector<FamilyRule> MatmulFamilies();

}  // namespace hone

#endif  // HONE_KERNELS_MATMUL_MATMUL_H_
