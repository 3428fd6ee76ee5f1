// What the families for quantised weights share on the host: the counterpart of weights.cl.

#ifndef HONE_KERNELS_MATMUL_QUANTIZED_GPU_WEIGHTS_RECIPE_H_
#define HONE_KERNELS_MATMUL_QUANTIZED_GPU_WEIGHTS_RECIPE_H_

#include "kernels/matmul/gpu/product_recipe.h"
#include "kernels/matmul/quantized/quantized.h"

namespace hone::gpu {

// Where a kernel finds the panels: in the caller's three buffers, or in one that a launch packs.
struct PanelPlaces {
  explicit PanelPlaces(const Matmul& p);

  bool packs;
  PanelOffsets at;
  Memory codes, scales, zeros;
};

// A whole recipe but for the source of its kernel, which is
// matmul(MATMUL_PARAMETERS, WEIGHT_PARAMETERS).
Recipe QuantizedProduct(const Problem& problem, const DeviceInfo& device, const Config& config,
                        const Tiling& tiling);

// AddSplitRules, and the rule that keeps integer sums exact.
void AddQuantizedSplitRules(const Problem& problem, const DeviceInfo& device,
                            const TilingOf& tiling_of, Space& space);

}  // namespace hone::gpu

#endif  // HONE_KERNELS_MATMUL_QUANTIZED_GPU_WEIGHTS_RECIPE_H_
