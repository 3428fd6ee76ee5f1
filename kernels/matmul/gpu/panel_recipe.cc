#include "kernels/matmul/gpu/panel_recipe.h"

#include <algorithm>

#include "base/status.h"
#include "kernels/matmul/gpu/fragments.cl.inc"
#include "kernels/matmul/gpu/panels.cl.inc"

namespace hone::gpu {
namespace {

int64_t StageBytes(const Side& a, const Side& b, const Tiling& tiling) {
  return 128 * (RoundUp(tiling.m, a.along_k ? 1 : tiling.k) +
                RoundUp(tiling.n, b.along_k ? 1 : tiling.k));
}

// Asynchronous copies move at least 4 aligned bytes.
bool IsOdd(const Side& side) { return side.align() * side.element_bytes < 4; }

int64_t StoredRows(const Side& side) { return side.along_k ? side.extent : side.depth; }

Side Realigned(Side side, Memory copy, bool constant, Recipe& recipe) {
  if (!IsOdd(side)) return side;
  const int64_t rows = side.matrices * StoredRows(side);
  side.pitch = RoundUp(side.length(), 8);
  side.matrix_size = StoredRows(side) * side.pitch;
  recipe.scratch_bytes[copy] = rows * side.pitch * side.element_bytes;
  recipe.launches.push_back({"realign",
                             {{"from", side.memory},
                              {"to", copy},
                              {"rows", rows},
                              recipe.Index("length", side.length()),
                              recipe.Index("pitch", side.pitch)},
                             CeilDiv(rows * side.pitch / 8, 256),
                             256,
                             constant ? absl::StrCat("realigned ", side.element_bytes) : ""});
  side.memory = copy;
  return side;
}

}  // namespace

absl::Status NeedPanels(const Problem& problem, const DeviceInfo& device, const char* feature) {
  if (MatmulOf(problem).k == 0) return InvalidArgument("it runs matmul with an inner size above 0");
  if (!device.features.contains(feature)) {
    return InvalidArgument("it needs NVIDIA's ", feature, " instructions");
  }
  return absl::OkStatus();
}

Config WithRing(Config config, const Problem& problem, const DeviceInfo& device,
                const Tiling& tiling, int64_t stages, int64_t groups) {
  const Side a = Side::A(problem), b = Side::B(problem);
  // A copy pays if other tiles read it too. Without one, loads wait, and many groups must overlap.
  const bool reused = a.extent > tiling.m && b.extent > tiling.n;
  const bool odd = IsOdd(a) || IsOdd(b), realign = odd && (reused || MatmulOf(problem).constant_b);
  const bool waits = odd && !realign;
  config.Set("realign", int{realign});
  config.Set("stages",
             std::min({waits ? 2 : stages, CeilDiv(a.depth, tiling.k) + 1,
                       (device.local_memory_bytes / groups - 1024) / StageBytes(a, b, tiling)}));
  return WithSchedule(config, problem, device, tiling,
                      waits                        ? 4
                      : tiling.m * tiling.n < 4096 ? 2
                                                   : 1,
                      384);
}

void AddPanelRules(const Problem& problem, const DeviceInfo& device, const TilingOf& tiling_of,
                   const Tiling& least, Space& space) {
  space.Parameter("stages", {2, 3, 4, 5, 6, 8})
      .Require("the stages fit local memory, and are not more than K needs",
               [a = Side::A(problem), b = Side::B(problem), tiling_of,
                bytes = device.local_memory_bytes](const Config& c) {
                 const Tiling tiling = tiling_of(c);
                 return c["stages"] * StageBytes(a, b, tiling) <= bytes &&
                        c["stages"] <= CeilDiv(a.depth, tiling.k) + 2;
               });
  const Side a = Side::A(problem), b = Side::B(problem);
  const int64_t odd_rows =
      MatmulOf(problem).batch * (IsOdd(a) * StoredRows(a) + IsOdd(b) * StoredRows(b));
  space.Parameter("realign", {0, 1})
      .Require("realign needs rows of an odd length, and at most 2^21 of them",
               [odd_rows](const Config& c) {
                 return !c["realign"] || (odd_rows > 0 && odd_rows <= 1 << 21);
               })
      .Require("without realign, at least 64 items copy odd rows, at most 64 elements each",
               [a, b, tiling_of](const Config& c) {
                 const Tiling t = tiling_of(c);
                 const int64_t lines =
                     std::max(IsOdd(a) * RoundUp(t.m, 64), IsOdd(b) * RoundUp(t.n, 64));
                 return c["realign"] || lines <= t.group;
               });
  AddTileRules(problem, device, tiling_of, least, space);
  AddSplitRules(problem, device, tiling_of, space);
}

Recipe PanelRecipe(const Problem& problem, const DeviceInfo& device, const Config& config,
                   const Tiling& tiling) {
  Recipe recipe = StartProduct(problem, device);
  Side a = Side::A(problem), b = Side::B(problem);
  if (config["realign"]) {
    a = Realigned(a, Memory::kPackedA, false, recipe);
    b = Realigned(b, Memory::kPackedB, MatmulOf(problem).constant_b, recipe);
  }
  recipe.Define("STAGES", config["stages"]).Define("REALIGN", config["realign"]);
  AddProduct(problem, device, config, tiling, a, b, recipe);
  // The ring's memory holds each warp's slab of 16 rows afterwards.
  constexpr int64_t kSlabPitch = 72;
  recipe.Define("SLAB_PITCH", kSlabPitch);
  recipe.Pool("matmul", std::max(config["stages"] * StageBytes(a, b, tiling),
                                 tiling.group / 32 * 16 * kSlabPitch * 4));
  return recipe.Append(kPanelsSource).Append(kFragmentsSource);
}

}  // namespace hone::gpu
