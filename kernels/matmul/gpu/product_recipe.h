// What the matmul families share on the host: the counterpart of product.cl.

#ifndef HONE_KERNELS_MATMUL_GPU_PRODUCT_RECIPE_H_
#define HONE_KERNELS_MATMUL_GPU_PRODUCT_RECIPE_H_

#include <functional>

#include "kernels/backends/gpu/recipe_family.h"
#include "kernels/matmul/matmul.h"

namespace hone::gpu {

// An operand seen as L x K, where L is M or N.
struct Side {
  static Side A(const Problem& problem);
  static Side B(const Problem& problem);

  // The length of a stored row, and the largest power of two up to 16 bytes that divides the pitch.
  int64_t length() const { return along_k ? depth : extent; }
  int64_t align() const;

  int64_t extent = 0;
  int64_t depth = 0;
  bool along_k = true;  // stored rows run along K
  int64_t element_bytes = 4;
  int64_t matrices = 1;

  // Where the main kernel finds it. A family that packs the operand changes these.
  Memory memory = Memory::kInput;
  int64_t pitch = length();
  int64_t matrix_size = extent * depth;
};

// What one work group computes.
struct Tiling {
  int64_t m = 1;
  int64_t n = 1;
  int64_t k = 1;  // a split of K starts at a multiple of this
  int64_t group = 1;
  // Groups that start while the kernel before is ending crowd onto the first compute units to be
  // free. That is harmless where a unit holds only one, or where memory is the limit.
  bool starts_early = false;
};
using TilingOf = std::function<Tiling(const Config&)>;

// A recipe with no more than element.cl.
Recipe StartProduct(const Problem& problem, const DeviceInfo& device);

// Completes a recipe whose kernel is `matmul`, and which has its packing launches already. Reads
// the config's band, split and sum, if it has them.
void AddProduct(const Problem& problem, const DeviceInfo& device, const Config& config,
                const Tiling& tiling, const Side& a, const Side& b, Recipe& recipe);

// Adds the parameters split and sum, and their rules.
void AddSplitRules(const Problem& problem, const DeviceInfo& device, const TilingOf& tiling_of,
                   Space& space);

// Adds the parameter band, and the rules that the group fits the device and the tile the problem.
// `least` is the family's smallest tile.
void AddTileRules(const Problem& problem, const DeviceInfo& device, const TilingOf& tiling_of,
                  const Tiling& least, Space& space);

// Sets split and sum so that each compute unit has about `groups_a_unit` work groups, each at least
// `least_depth` deep, and sets band.
Config WithSchedule(Config config, const Problem& problem, const DeviceInfo& device,
                    const Tiling& tiling, double groups_a_unit, int64_t least_depth);

struct Candidate {
  Config config;  // from WithSchedule
  Tiling tiling;
  double speed = 1;  // relative, on a device that it fills
};

// The few that promise most, best first, once their padding and idle compute units are counted.
std::vector<Config> BestCandidates(const Problem& problem, const DeviceInfo& device,
                                   std::vector<Candidate> candidates);

}  // namespace hone::gpu

#endif  // HONE_KERNELS_MATMUL_GPU_PRODUCT_RECIPE_H_
