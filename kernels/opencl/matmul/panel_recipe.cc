#include "kernels/opencl/matmul/panel_recipe.h"

#include <algorithm>

namespace hone::opencl {
namespace {

constexpr char kPanelsSource[] =
#include "kernels/opencl/matmul/panels.cl.inc"
    ;
constexpr char kFragmentsSource[] =
#include "kernels/opencl/matmul/fragments.cl.inc"
    ;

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
                             constant});
  side.memory = copy;
  return side;
}

}  // namespace

int64_t StagesThatFit(const Problem& problem, const DeviceInfo& device, const Tiling& tiling,
                      int64_t wanted, int64_t groups) {
  const int64_t bytes = StageBytes(Side::A(problem), Side::B(problem), tiling);
  return std::min({wanted, (device.local_memory_bytes / groups - 1024) / bytes,
                   CeilDiv(problem.matmul()->k, tiling.k) + 1});
}

absl::Status NeedPanels(const Problem& problem, const DeviceInfo& device, const char* feature) {
  if (!problem.matmul() || problem.matmul()->k == 0) {
    return absl::InvalidArgumentError("it runs matmul with an inner size above 0");
  }
  if (!device.features.contains(feature)) {
    return absl::InvalidArgumentError(absl::StrCat("it needs NVIDIA's ", feature, " instructions"));
  }
  for (const Side& side : {Side::A(problem), Side::B(problem)}) {
    if (IsOdd(side) && problem.matmul()->batch * StoredRows(side) > 1 << 20) {
      return absl::InvalidArgumentError("padding so many rows of odd length takes too much memory");
    }
  }
  return absl::OkStatus();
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
  AddTileRules(problem, device, tiling_of, least, space);
  AddSplitRules(problem, device, tiling_of, space);
}

Recipe PanelRecipe(const Problem& problem, const DeviceInfo& device, const Config& config,
                   const Tiling& tiling) {
  Recipe recipe(problem, device);
  const Side a = Realigned(Side::A(problem), Memory::kPackedA, false, recipe);
  const Side b =
      Realigned(Side::B(problem), Memory::kPackedB, problem.matmul()->constant_b, recipe);
  recipe.Define("STAGES", config["stages"]).Define("REALIGN", !recipe.launches.empty());
  AddProduct(problem, device, config, tiling, a, b, recipe);
  return recipe.Append(kPanelsSource).Append(kFragmentsSource);
}

}  // namespace hone::opencl
