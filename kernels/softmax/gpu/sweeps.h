// The sources of the families that pass over a row several times.

#ifndef HONE_KERNELS_SOFTMAX_GPU_SWEEPS_H_
#define HONE_KERNELS_SOFTMAX_GPU_SWEEPS_H_

#include "kernels/softmax/gpu/row_recipe.h"
#include "kernels/softmax/gpu/sweeps.cl.inc"

namespace hone::gpu {

inline Recipe SweepRecipe(const Problem& problem, const DeviceInfo& device, const Teams& teams,
                          bool table = false, int64_t keep = 0) {
  return RowRecipe(problem, device, teams)
      .Define("TABLE", table)
      .Define("KEEP", keep)
      .Append(kSweepsSource);
}

}  // namespace hone::gpu

#endif  // HONE_KERNELS_SOFTMAX_GPU_SWEEPS_H_
