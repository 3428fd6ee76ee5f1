// What the tensor-core families for quantised weights share on the host: the counterpart of
// decode.cl.

#ifndef HONE_KERNELS_MATMUL_QUANTIZED_GPU_DECODE_RECIPE_H_
#define HONE_KERNELS_MATMUL_QUANTIZED_GPU_DECODE_RECIPE_H_

#include "kernels/matmul/quantized/gpu/weights_recipe.h"

namespace hone::gpu {

absl::Status NeedDecoding(const Problem& problem);

// The groups whose scales and zeros go with a slice that deep. Integers need theirs only at the
// end.
int64_t GroupsOfSlice(const Problem& problem, int64_t depth);

// QuantizedProduct and decode.cl, for slices that are `tiling.k` deep.
Recipe DecodingProduct(const Problem& problem, const DeviceInfo& device, const Config& config,
                       const Tiling& tiling);

}  // namespace hone::gpu

#endif  // HONE_KERNELS_MATMUL_QUANTIZED_GPU_DECODE_RECIPE_H_
