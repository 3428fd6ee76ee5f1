// Matmul on Hopper's warpgroup instructions.

#include "kernels/matmul/gpu/panel_recipe.h"
#include "kernels/matmul/gpu/wgmma.cl.inc"

namespace hone::gpu {
namespace {

Tiling WgmmaTiling(const Config& c) { return {c["bm"], c["bn"], 64, 128 * c["warpgroups"]}; }

// The instruction names each of an item's sums, so its text depends on the tile.
void DefineInstruction(const Problem& problem, int64_t width, Recipe& recipe) {
  std::string names, operands;
  const int64_t sums = width / 2;
  for (int64_t i = 0; i < sums; ++i) {
    absl::StrAppend(&names, i ? ",%" : "%", i);
    absl::StrAppend(&operands, i ? ", " : "", "\"+f\"((sums)[", i, "])");
  }
  const absl::string_view type = NameOf(problem.dtype());
  recipe.Define("WGMMA_SUMS(sums)", operands);
  recipe.Define("WGMMA_FORM",
                absl::StrCat("\"m64n", width, "k16.f32.", type, ".", type, " {", names, "}, %",
                             sums, ", %", sums + 1, ", 1, 1, 1, ", !Side::A(problem).along_k, ", ",
                             !Side::B(problem).along_k, ";\""));
}

class WgmmaMatmul : public RecipeFamily {
 public:
  WgmmaMatmul() : RecipeFamily("wgmma") {}

  absl::Status Supports(const Problem& problem, const DeviceInfo& device) const override {
    if (absl::Status panels = NeedPanels(problem, device, kWgmma); !panels.ok()) return panels;
    return Need(problem.dtype() != DType::kF32, "it takes f16 and bf16");
  }

  Space SpaceFor(const Problem& problem, const DeviceInfo& device) const override {
    Space space(name());
    space.Parameter("bm", {64, 128, 256})
        .Parameter("bn", {16, 32, 64, 96, 128, 192, 256})
        .Parameter("warpgroups", {1, 2, 4})
        .Parameter("lag", {0, 1})
        .Require("a warpgroup has at least 64 rows, and the sums fit the registers",
                 [](const Config& c) {
                   const Tiling t = WgmmaTiling(c);
                   return t.m * 2 >= t.group && t.m * t.n <= (t.group == 512 ? 64 : 128) * t.group;
                 });
    AddPanelRules(problem, device, WgmmaTiling, {64, 16}, space);
    return space.Require("lag needs three stages",
                         [](const Config& c) { return c["stages"] >= 2 + c["lag"]; });
  }

  std::vector<Config> Suggest(const Problem& problem, const DeviceInfo& device) const override {
    // bm, bn, warpgroups, groups a compute unit
    constexpr int kDesigns[][4] = {
        {128, 256, 2, 1}, {128, 192, 2, 1}, {128, 128, 2, 1}, {128, 128, 2, 2}, {128, 96, 2, 1},
        {128, 64, 2, 1},  {64, 128, 1, 1},  {64, 64, 1, 2},   {64, 32, 1, 2},   {64, 16, 1, 2}};
    std::vector<Candidate> candidates;
    for (const auto& [bm, bn, warpgroups, groups] : kDesigns) {
      Config config(name(), {{"bm", bm}, {"bn", bn}, {"warpgroups", warpgroups}});
      const Tiling t = WgmmaTiling(config);
      config = WithRing(config, problem, device, t, 6, groups);
      candidates.push_back(
          {config.Set("lag", int{config["stages"] > 3}), t, 1 / (1 + 64.0 / t.m + 64.0 / t.n)});
    }
    return BestCandidates(problem, device, std::move(candidates));
  }

  Shape Tile(const Config& c) const override {
    return {c["bm"], c["bn"], 64 * c["stages"] * c["split"]};
  }

  Recipe RecipeFor(const Problem& problem, const Config& c,
                   const DeviceInfo& device) const override {
    Recipe recipe = PanelRecipe(problem, device, c, WgmmaTiling(c));
    recipe.Define("WARPGROUPS", c["warpgroups"]).Define("LAG", c["lag"]);
    DefineInstruction(problem, c["bn"], recipe);
    return recipe.Append(kWgmmaSource);
  }
};

}  // namespace

std::unique_ptr<Family> MakeWgmmaMatmul() { return std::make_unique<WgmmaMatmul>(); }

}  // namespace hone::gpu
