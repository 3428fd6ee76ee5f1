// What the families that keep a ring of slices share on the host: the counterpart of panels.cl.

#ifndef HONE_KERNELS_MATMUL_GPU_PANEL_RECIPE_H_
#define HONE_KERNELS_MATMUL_GPU_PANEL_RECIPE_H_

#include "kernels/matmul/gpu/product_recipe.h"

namespace hone::gpu {

// A slice's depth in elements.
inline int64_t PanelDepth(const Problem& problem) { return 128 / SizeOf(problem.dtype()); }

absl::Status NeedPanels(const Problem& problem, const DeviceInfo& device, const char* feature);

// Sets the parameters of AddPanelRules: up to `stages` stages, of which `groups` rings fit at once.
Config WithRing(Config config, const Problem& problem, const DeviceInfo& device,
                const Tiling& tiling, int64_t stages, int64_t groups);

// Adds the parameters stages and realign, and those of AddTileRules and AddSplitRules.
void AddPanelRules(const Problem& problem, const DeviceInfo& device, const TilingOf& tiling_of,
                   const Tiling& least, Space& space);

// The sources up to fragments.cl, and all the launches.
Recipe PanelRecipe(const Problem& problem, const DeviceInfo& device, const Config& config,
                   const Tiling& tiling);

}  // namespace hone::gpu

#endif  // HONE_KERNELS_MATMUL_GPU_PANEL_RECIPE_H_
