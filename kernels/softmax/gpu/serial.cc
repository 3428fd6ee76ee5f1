// Softmax with one work item a row.

#include "kernels/softmax/gpu/serial.cl.inc"
#include "kernels/softmax/gpu/sweeps.h"

namespace hone::gpu {
namespace {

class SerialSoftmax : public RecipeFamily {
 public:
  SerialSoftmax() : RecipeFamily("serial") {}

  absl::Status Supports(const Problem& problem, const DeviceInfo&) const override {
    return NeedContiguousRows(problem);
  }

  Space SpaceFor(const Problem& problem, const DeviceInfo& device) const override {
    return Space(name())
        .Parameter("vector", VectorWidths(problem, device))
        .Parameter("rows", PowersOfTwo(1, std::min<int64_t>(256, device.max_work_group)))
        .Parameter("table", TableChoices(problem));
  }

  std::vector<Config> Suggest(const Problem&, const DeviceInfo& device) const override {
    return {{name(), {{"vector", 8}, {"rows", device.is_gpu ? 64 : 4}, {"table", 0}}}};
  }

  Shape Tile(const Config& c) const override { return {c["rows"], c["vector"] * kBlock}; }

  Recipe RecipeFor(const Problem& problem, const Config& c,
                   const DeviceInfo& device) const override {
    Recipe recipe = SweepRecipe(problem, device, {1, c["rows"], c["vector"], kBlock}, c["table"]);
    recipe.Append(kSerialSource);
    recipe.launches = {{"softmax_serial", SoftmaxArguments(problem, recipe),
                        CeilDiv(SoftmaxOf(problem).outer, c["rows"]), c["rows"]}};
    return recipe;
  }

 private:
  static constexpr int64_t kBlock = 2;
};

}  // namespace

std::unique_ptr<Family> MakeSerialSoftmax() { return std::make_unique<SerialSoftmax>(); }

}  // namespace hone::gpu
