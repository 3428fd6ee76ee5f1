// Softmax as three kernels: maximum; shift, exponential and sum; normalise.

#include <algorithm>

#include "kernels/softmax/gpu/staged.cl.inc"
#include "kernels/softmax/gpu/sweeps.h"

namespace hone::gpu {
namespace {

class StagedSoftmax : public RecipeFamily {
 public:
  StagedSoftmax() : RecipeFamily("staged") {}

  absl::Status Supports(const Problem& problem, const DeviceInfo&) const override {
    return NeedContiguousRows(problem);
  }

  Space SpaceFor(const Problem& problem, const DeviceInfo& device) const override {
    return Space(name())
        .Parameter("group", PowersOfTwo(1, std::min<int64_t>(1024, device.max_work_group)))
        .Parameter("vector", VectorWidths(problem, device));
  }

  std::vector<Config> Suggest(const Problem& problem, const DeviceInfo& device) const override {
    const int64_t vector = BestVector(problem, device);
    const int64_t group = std::min<int64_t>(SoftmaxOf(problem).width / vector / kBlock, 256);
    return {{name(), {{"group", device.is_gpu ? group : 1}, {"vector", vector}}}};
  }

  Shape Tile(const Config& c) const override { return {1, c["group"] * c["vector"] * kBlock}; }

  Recipe RecipeFor(const Problem& problem, const Config& c,
                   const DeviceInfo& device) const override {
    Recipe recipe = SweepRecipe(problem, device, {c["group"], 1, c["vector"], kBlock});
    recipe.Append(kStagedSource);
    // Rows go through in rounds, which bounds the memory for their statistics.
    const int64_t rows = SoftmaxOf(problem).outer, round = std::min(rows, kMaxPartialBytes / 8);
    recipe.scratch_bytes[Memory::kPartials] = round * 8;
    for (int64_t first = 0; first < rows; first += round) {
      const std::vector<Argument> arguments = SoftmaxArguments(
          problem, recipe, {{"stats", Memory::kPartials}, recipe.Index("first_row", first)});
      for (const char* kernel : {"softmax_max", "softmax_sum", "softmax_normalise"}) {
        recipe.launches.push_back({kernel, arguments, std::min(round, rows - first), c["group"]});
      }
    }
    return recipe;
  }

 private:
  static constexpr int64_t kBlock = 2;
};

}  // namespace

std::unique_ptr<Family> MakeStagedSoftmax() { return std::make_unique<StagedSoftmax>(); }

}  // namespace hone::gpu
