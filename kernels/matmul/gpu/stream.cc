// Matmul of a matrix with a few vectors, at the speed of reading the matrix.

#include <algorithm>

#include "kernels/matmul/gpu/product_recipe.h"
#include "kernels/matmul/gpu/stream.cl.inc"

namespace hone::gpu {
namespace {

constexpr int64_t kMostVectors = 8;

// The operands by their part in the kernel.
struct Roles {
  explicit Roles(const Problem& problem)
      : few_rows(MatmulOf(problem).m <= MatmulOf(problem).n),
        matrix(few_rows ? Side::B(problem) : Side::A(problem)),
        vectors(few_rows ? Side::A(problem) : Side::B(problem)) {}

  // An item's results for each vector.
  int64_t outputs() const { return matrix.along_k ? 1 : matrix.align(); }

  Tiling TilingOf(const Config& c) const {
    const int64_t across = c["items_l"] * outputs();
    return {few_rows ? kMostVectors : across, few_rows ? across : kMostVectors,
            c["items_k"] * matrix.align() / outputs(), c["items_l"] * c["items_k"],
            /*starts_early=*/true};
  }

  int64_t BoardBytes(const Config& c) const {
    return TilingOf(c).group * outputs() * vectors.extent * 4;
  }

  bool few_rows;
  Side matrix;
  Side vectors;
};

class StreamMatmul : public RecipeFamily {
 public:
  StreamMatmul() : RecipeFamily("stream") {}

  absl::Status Supports(const Problem& problem, const DeviceInfo& device) const override {
    return Need(
        Roles(problem).vectors.extent <= kMostVectors && device.max_work_group >= 32,
        "it runs matmul with at most 8 rows or columns, in work groups of 32 items or more");
  }

  Space SpaceFor(const Problem& problem, const DeviceInfo& device) const override {
    const Roles roles(problem);
    Space space(name());
    space.Parameter("items_l", PowersOfTwo(1, 128))
        .Parameter("items_k", PowersOfTwo(1, 256))
        .Parameter("unroll", PowersOfTwo(1, 16))
        .Require("a group has at least 32 items, and fits the device",
                 [most = std::min<int64_t>(device.max_work_group, 1024)](const Config& c) {
                   return c["items_l"] * c["items_k"] >= 32 && c["items_l"] * c["items_k"] <= most;
                 })
        .Require("the items' sums fit local memory",
                 [roles, bytes = device.local_memory_bytes](const Config& c) {
                   return roles.BoardBytes(c) <= bytes;
                 });
    AddSplitRules(
        problem, device, [roles](const Config& c) { return roles.TilingOf(c); }, space);
    return space;
  }

  std::vector<Config> Suggest(const Problem& problem, const DeviceInfo& device) const override {
    const Roles roles(problem);
    const int64_t loads =
        CeilPowerOfTwo(roles.matrix.depth * roles.outputs() / roles.matrix.align() / 4);
    std::vector<Config> configs;
    for (const auto& [neighbours, group] : {std::pair{32, 256}, {8, 1024}, {16, 512}, {64, 256}}) {
      const int64_t items_k =
          std::min<int64_t>(loads, roles.matrix.along_k ? neighbours : group / neighbours);
      const Config config(name(),
                          {{"items_l", group / items_k}, {"items_k", items_k}, {"unroll", 8}});
      configs.push_back(
          WithSchedule(config, problem, device, roles.TilingOf(config), 1024.0 / group, 256));
    }
    return configs;
  }

  Shape Tile(const Config& c) const override {
    return {3, 8 * c["items_l"], 8 * c["items_k"] * c["split"]};
  }

  Recipe RecipeFor(const Problem& problem, const Config& c,
                   const DeviceInfo& device) const override {
    const Roles roles(problem);
    Recipe recipe = StartProduct(problem, device);
    recipe.Define("ITEMS_L", c["items_l"])
        .Define("ITEMS_K", c["items_k"])
        .Define("UNROLL", c["unroll"]);
    recipe.Define("FEW", roles.vectors.extent).Define("FEW_ROWS", roles.few_rows);
    recipe.Define("RUN", roles.matrix.align()).Define("MATRIX_ALONG_K", roles.matrix.along_k);
    recipe.Define("VECTOR_ALIGN", roles.vectors.align())
        .Define("VECTOR_ALONG_K", roles.vectors.along_k);
    AddProduct(problem, device, c, roles.TilingOf(c), Side::A(problem), Side::B(problem), recipe);
    return recipe.Pool("matmul", roles.BoardBytes(c)).Append(kStreamSource);
  }
};

}  // namespace

std::unique_ptr<Family> MakeStreamMatmul() { return std::make_unique<StreamMatmul>(); }

}  // namespace hone::gpu
