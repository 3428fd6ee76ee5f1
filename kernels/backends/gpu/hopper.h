// What families for NVIDIA's Hopper share on the host: the counterpart of hopper.cl.

#ifndef HONE_KERNELS_BACKENDS_GPU_HOPPER_H_
#define HONE_KERNELS_BACKENDS_GPU_HOPPER_H_

#include "kernels/backends/gpu/recipe.h"

namespace hone::gpu {

// The copy engine's coordinates are 32 bits wide, and the first one counts bytes.
inline constexpr int64_t kMostMapped = int64_t{1} << 30;

// Only CUDA has clusters of work groups, and can move registers from one warpgroup to another.
inline bool HasClusters(const DeviceInfo& device) { return device.backend == Backend::kCuda; }

// One wgmma: sums[64 x width] += a[64 x depth] * b[depth x width], where depth is 32 bytes.
struct Wgmma {
  int64_t width = 0;
  DType a = DType::kF16, b = DType::kF16;
  bool a_in_registers = false;
  bool a_along_k = true, b_along_k = true;
};

// Defines the macro name(sums, a, b, adds). `b` is a descriptor, and `a` is one or four words.
// Unless `adds`, the sums start from zero.
void DefineWgmma(absl::string_view name, const Wgmma& wgmma, Recipe& recipe);

// Appends hopper.cl, and gives the launch of `kernel` one more argument, for its MAPS_PARAMETER.
void AddTensorMaps(std::vector<TensorMap> maps, absl::string_view kernel, const DeviceInfo& device,
                   Recipe& recipe);

}  // namespace hone::gpu

#endif  // HONE_KERNELS_BACKENDS_GPU_HOPPER_H_
