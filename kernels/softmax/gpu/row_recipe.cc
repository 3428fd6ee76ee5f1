#include "kernels/softmax/gpu/row_recipe.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "kernels/softmax/gpu/row.cl.inc"
#include "kernels/softmax/gpu/scaling.cl.inc"

namespace hone::gpu {
namespace {

int64_t GroupSize(const Config& c) { return c["grid"] * (c.Find("rows") ? c["rows"] : 1); }

}  // namespace

Recipe ScalingRecipe(const Problem& problem, const DeviceInfo& device, int64_t vector,
                     int64_t block) {
  const Softmax& p = SoftmaxOf(problem);
  Recipe recipe(problem.dtype(), device,
                (static_cast<double>(p.outer) * p.width + kOverhang) * p.inner);
  recipe.Define("LOG", p.log).Define("QUANTIZED", !IsFloat(problem.dtype()));
  recipe.Define("VECTOR", vector).Define("BLOCK", block).Append(kScalingSource);
  return recipe;
}

Recipe RowRecipe(const Problem& problem, const DeviceInfo& device, const Teams& teams) {
  Recipe recipe = ScalingRecipe(problem, device, teams.vector, teams.block);
  recipe.Define("GRID", teams.grid).Define("ROWS", teams.rows);
  recipe.Define("ALIGNED", SoftmaxOf(problem).width % teams.vector == 0);
  recipe.Define("REDUCE_" + absl::AsciiStrToUpper(teams.reduce), 1).Append(kRowSource);
  if (teams.reduce == "subgroup" && device.features.contains(kOpenClC2))
    recipe.build_options = kBuildOptions2;
  return recipe;
}

std::vector<Argument> SoftmaxArguments(const Problem& problem, const Recipe& recipe,
                                       const std::vector<Argument>& more) {
  const Softmax& p = SoftmaxOf(problem);
  // The kernels multiply post by the gain. For integers any post this large gives the same result.
  const float post = IsFloat(problem.dtype()) ? p.post : std::min(p.post, 1e30f);
  std::vector<Argument> arguments = {
      {"x", Memory::kInput},
      {"y", Memory::kOutput},
      p.inner > 1 ? recipe.Index("inner", p.inner) : recipe.Index("rows", p.outer),
      recipe.Index("width", p.width),
      {"pre", p.pre},
      {"post", post},
      {"gain", static_cast<float>(1 / p.output.scale)},
      {"offset", static_cast<float>(p.output.zero_point)}};
  arguments.insert(arguments.end(), more.begin(), more.end());
  return arguments;
}

absl::Status NeedContiguousRows(const Problem& problem) {
  if (SoftmaxOf(problem).inner <= 1) return absl::OkStatus();
  return absl::InvalidArgumentError("it runs softmax along the last axis");
}

std::vector<Value> VectorWidths(const Problem& problem, const DeviceInfo& device) {
  return PowersOfTwo(1, device.is_gpu ? std::max(8, 16 / SizeOf(problem.dtype())) : 16);
}

int64_t BestVector(const Problem& problem, const DeviceInfo& device) {
  const int64_t widest = device.is_gpu ? 16 / SizeOf(problem.dtype()) : 8;
  return std::min(widest, CeilPowerOfTwo(SoftmaxOf(problem).width / 4));
}

std::vector<Value> TableChoices(const Problem& problem) {
  return SizeOf(problem.dtype()) == 1 ? std::vector<Value>{0, 1} : std::vector<Value>{0};
}

void AddTeamRules(const DeviceInfo& device, Space& space) {
  std::vector<Value> ways = {"local"};
  if (BestReduce(device) != "local") ways.emplace_back(BestReduce(device));
  space.Parameter("reduce", std::move(ways))
      .Require("grid * rows fits the device's work group",
               [most = device.max_work_group](const Config& c) { return GroupSize(c) <= most; })
      .Require("a team of one item reduces nothing, so takes reduce=local",
               [](const Config& c) { return c["grid"] > 1 || c.word("reduce") == "local"; })
      .Require("shuffles need whole warps of 32 items",
               [](const Config& c) { return c.word("reduce") != "shuffle" || GroupSize(c) >= 32; })
      .Require("sub-groups need a work group to have one row", [](const Config& c) {
        return c.word("reduce") != "subgroup" || GroupSize(c) == c["grid"];
      });
}

std::string BestReduce(const DeviceInfo& device) {
  if (device.features.contains(kPtx)) return "shuffle";
  return device.features.contains(kSubGroups) ? "subgroup" : "local";
}

}  // namespace hone::gpu
