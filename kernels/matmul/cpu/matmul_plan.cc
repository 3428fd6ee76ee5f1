#include "kernels/matmul/cpu/matmul_plan.h"

namespace hone::cpu {
namespace {

SourceBlock BlockOf(const std::byte* data, int64_t element_bytes, bool along_k, int64_t stride,
                    Range extent, Range depth) {
  const int64_t first =
      along_k ? extent.begin * stride + depth.begin : depth.begin * stride + extent.begin;
  return {data + first * element_bytes, extent.size(), depth.size(), along_k, stride};
}

}  // namespace

MatmulPlan::MatmulPlan(const Problem& problem, Isa isa)
    : matmul_(MatmulOf(problem)),
      element_bytes_(SizeOf(matmul_.real)),
      a_bytes_(SizeOf(problem.dtype())),
      out_bytes_(SizeOf(problem.outputs()[0].dtype)),
      sums_are_results_(SumsAreResults(problem)),
      pack_(PackKernelsFor(isa, matmul_.real)),
      results_(EpilogueKernelsFor(isa, matmul_.real)),
      epilogue_{.alpha = static_cast<float>(matmul_.alpha),
                .beta = static_cast<float>(matmul_.beta),
                .activation = matmul_.activation.kind,
                .a = static_cast<float>(matmul_.activation.a),
                .b = static_cast<float>(matmul_.activation.b)} {}

bool MatmulPlan::SumsAreResults(const Problem& problem) {
  const Matmul& p = MatmulOf(problem);
  return problem.outputs()[0].dtype == DType::kF32 && p.alpha == 1 &&
         p.bias == Matmul::Bias::kNone && !p.residual && p.activation.kind == Activation::kIdentity;
}

MatmulPlan::Product MatmulPlan::ProductAt(const Operands& operands, int64_t index) const {
  const Matmul& p = matmul_;
  const Matmul::Offsets at = p.OffsetsOf(index);
  const bool has_bias = p.bias != Matmul::Bias::kNone;
  const int64_t out_at = index * p.m * p.n * out_bytes_;
  return {.a = operands.inputs[0]->host_data() + at.a * p.m * p.k * a_bytes_,
          .b = operands.inputs[1]->host_data() + at.b * p.k * p.n * element_bytes_,
          .bias = has_bias ? operands.inputs[2]->host_data() + at.bias * element_bytes_ : nullptr,
          .out = operands.outputs[0]->host_data() + out_at,
          .residual = p.residual ? operands.inputs[*p.residual]->host_data() + out_at : nullptr,
          .b_index = at.b};
}

// A single row or column is contiguous along k however it is stored.
SourceBlock MatmulPlan::BlockOfA(const std::byte* a, Range rows, Range depth) const {
  const bool along_k = !matmul_.transpose_a || matmul_.m == 1;
  return BlockOf(a, element_bytes_, along_k, along_k ? matmul_.k : matmul_.m, rows, depth);
}

SourceBlock MatmulPlan::BlockOfB(const std::byte* b, Range columns, Range depth) const {
  const bool along_k = matmul_.transpose_b || matmul_.n == 1;
  return BlockOf(b, element_bytes_, along_k, along_k ? matmul_.k : matmul_.n, columns, depth);
}

ResultBlock MatmulPlan::ResultsOf(const Product& product, Range rows, Range columns,
                                  const float* sums, int64_t sums_stride) const {
  const Matmul& p = matmul_;
  const int64_t bias_at = rows.begin * p.bias_row_stride + columns.begin * p.bias_column_stride;
  const int64_t out_at = (rows.begin * p.n + columns.begin) * out_bytes_;
  return {.rows = rows.size(),
          .columns = columns.size(),
          .sums = sums,
          .sums_stride = sums_stride,
          .bias = product.bias != nullptr ? product.bias + bias_at * element_bytes_ : nullptr,
          .bias_row_stride = p.bias_row_stride,
          .bias_column_stride = p.bias_column_stride,
          .out = product.out + out_at,
          .out_stride = p.n,
          .residual = product.residual != nullptr ? product.residual + out_at : nullptr};
}

}  // namespace hone::cpu
