// Matmul by a B of integer codes, as a user states it.

#ifndef HONE_KERNELS_MATMUL_QUANTIZED_STATEMENT_H_
#define HONE_KERNELS_MATMUL_QUANTIZED_STATEMENT_H_

#include "kernels/matmul/matmul.h"

namespace hone {

// Whether it has an integer dtype, or any attribute that only codes have. The rest are for those.
bool IsQuantized(const ProblemSpec& spec);

// With no data, codes are signed and have a scale for each group of each column.
void ExpandQuantized(ProblemSpec& spec);
void AbbreviateQuantized(ProblemSpec& spec);

// It also settles the dtypes of the optional inputs, and which inputs are constant.
absl::StatusOr<Matmul> QuantizedMatmulFrom(ProblemSpec& spec, absl::Span<TensorSpec> inputs);

// Completes the definition that floats would have.
void DefineQuantized(const Matmul& matmul, absl::Span<const TensorSpec> inputs,
                     Definition& definition);

}  // namespace hone

#endif  // HONE_KERNELS_MATMUL_QUANTIZED_STATEMENT_H_
