// What every matmul family does to its sums: alpha, the bias, the activation, the residual and the
// rounding.

#ifndef HONE_KERNELS_MATMUL_CPU_EPILOGUE_H_
#define HONE_KERNELS_MATMUL_CPU_EPILOGUE_H_

#include <cstddef>
#include <cstdint>

#include "kernels/backends/cpu/isa.h"
#include "kernels/core/dtype.h"
#include "kernels/matmul/activation.h"

namespace hone::cpu {

struct Epilogue {
  float alpha = 1;
  float beta = 1;
  Activation::Kind activation = Activation::kIdentity;
  float a = 1;
  float b = 1;
};

struct ResultBlock {
  int64_t rows = 0;
  int64_t columns = 0;
  const float* sums = nullptr;  // each row is read in whole vectors
  int64_t sums_stride = 0;
  const std::byte* bias = nullptr;  // null for none
  int64_t bias_row_stride = 0;
  int64_t bias_column_stride = 0;  // 0 or 1
  std::byte* out = nullptr;
  int64_t out_stride = 0;
  const std::byte* residual = nullptr;  // laid out like `out`; null for none
};

struct EpilogueKernels {
  void (*finish)(const Epilogue&, const ResultBlock&) = nullptr;

  // Adds to `count` sums, in order and in whole vectors, those that lie `stride`, 2 * `stride`, …
  // further on.
  void (*merge)(float* sums, int64_t count, int64_t parts, int64_t stride) = nullptr;
};

EpilogueKernels EpilogueKernelsFor(Isa isa, DType dtype);

}  // namespace hone::cpu

#endif  // HONE_KERNELS_MATMUL_CPU_EPILOGUE_H_
