// Matmul on the tensor cores of Ampere and later.

#include "kernels/matmul/gpu/mma.cl.inc"
#include "kernels/matmul/gpu/panel_recipe.h"

namespace hone::gpu {
namespace {

Tiling MmaTiling(const Config& c, int64_t depth) {
  return {c["wm"] * c["warps_m"], c["wn"] * c["warps_n"], depth, 32 * c["warps_m"] * c["warps_n"]};
}

class MmaMatmul : public RecipeFamily {
 public:
  MmaMatmul() : RecipeFamily("mma") {}

  absl::Status Supports(const Problem& problem, const DeviceInfo& device) const override {
    if (absl::Status panels = NeedPanels(problem, device, kMma); !panels.ok()) return panels;
    if (problem.dtype() == DType::kF32 && !MatmulOf(problem).tf32) {
      return Need(false, "tensor cores take f32 only with --tf32");
    }
    return NeedAConfig(problem, device, "no tile suits these rows");
  }

  Space SpaceFor(const Problem& problem, const DeviceInfo& device) const override {
    const auto tiling_of = [k = PanelDepth(problem)](const Config& c) { return MmaTiling(c, k); };
    Space space(name());
    space.Parameter("wm", {16, 32, 48, 64})
        .Parameter("wn", {16, 32, 48, 64})
        .Parameter("warps_m", {1, 2, 4})
        .Parameter("warps_n", {1, 2, 4})
        .Require("a group has at most 8 warps",
                 [](const Config& c) { return c["warps_m"] * c["warps_n"] <= 8; })
        .Require("a warp copies at most 96 lines a slice", [tiling_of](const Config& c) {
          const Tiling t = tiling_of(c);
          return t.m + t.n <= 3 * t.group;
        });
    AddPanelRules(problem, device, tiling_of, {16, 16}, space);
    return space;
  }

  std::vector<Config> Suggest(const Problem& problem, const DeviceInfo& device) const override {
    // wm, wn, warps_m, warps_n
    constexpr int kDesigns[][4] = {{64, 64, 2, 4}, {64, 64, 2, 2}, {64, 32, 2, 2}, {32, 32, 2, 2},
                                   {32, 48, 2, 2}, {16, 48, 2, 2}, {48, 16, 1, 4}, {16, 32, 2, 2},
                                   {16, 16, 1, 4}, {16, 32, 1, 4}, {16, 16, 4, 1}, {16, 16, 1, 1}};
    std::vector<Candidate> candidates;
    for (const auto& [wm, wn, warps_m, warps_n] : kDesigns) {
      Config config(name(), {{"wm", wm}, {"wn", wn}, {"warps_m", warps_m}, {"warps_n", warps_n}});
      const Tiling t = MmaTiling(config, PanelDepth(problem));
      const int64_t groups = t.m * t.n > 128 * 128 ? 1 : 2;
      candidates.push_back({WithRing(config, problem, device, t, t.m * t.n <= 4096 ? 6 : 4, groups),
                            t, 1 / (1 + 64.0 / t.m + 64.0 / t.n)});
    }
    return BestCandidates(problem, device, std::move(candidates));
  }

  Shape Tile(const Config& c) const override {
    const Tiling t = MmaTiling(c, 64);
    return {t.m, t.n, t.k * c["stages"] * c["split"]};
  }

  Recipe RecipeFor(const Problem& problem, const Config& c,
                   const DeviceInfo& device) const override {
    const bool tf32 = problem.dtype() == DType::kF32;
    const absl::string_view type = tf32 ? "tf32" : NameOf(problem.dtype());
    Recipe recipe = PanelRecipe(problem, device, c, MmaTiling(c, PanelDepth(problem)));
    recipe.Define("WM", c["wm"]).Define("WN", c["wn"]).Define("WARPS_M", c["warps_m"]);
    recipe.Define("MMA_FORM", absl::StrCat("\"m16n8k", tf32 ? 8 : 16, ".row.col.f32.", type, ".",
                                           type, ".f32\""));
    return recipe.Append(kMmaSource);
  }
};

}  // namespace

std::unique_ptr<Family> MakeMmaMatmul() { return std::make_unique<MmaMatmul>(); }

}  // namespace hone::gpu
