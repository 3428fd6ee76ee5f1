// Writes a recipe out for programs that do not use hone: kernel.cl and launch.json, as
// docs/families.md describes them.

#include <nlohmann/json.hpp>

#include "kernels/backends/gpu/recipe_family.h"
#include "kernels/core/problem_text.h"

namespace hone::gpu {
namespace {

using Json = nlohmann::ordered_json;

// Empty for memory that this call does not have.
std::string BufferName(const Problem& problem, const Recipe& recipe, Memory memory) {
  if (memory.role == Memory::kInput) {
    return memory.index < problem.inputs().size() ? problem.inputs()[memory.index].name : "";
  }
  if (memory.role == Memory::kOutput) {
    return problem.outputs().size() == 1 ? "output" : problem.outputs()[memory.index].name;
  }
  constexpr const char* kNames[] = {"", "", "packed_a", "packed_b", "partials", "zeroed", "maps"};
  return recipe.scratch_bytes.contains(memory) ? kNames[static_cast<int>(memory.role)] : "";
}

Json ArgumentJson(const Problem& problem, const Recipe& recipe, const Argument& argument) {
  constexpr const char* kTypes[] = {"buffer", "int", "long", "float", "long[]"};
  Json json = {{"name", argument.name}, {"type", kTypes[argument.value.index()]}};
  std::visit(
      [&]<typename T>(const T& value) {
        if constexpr (std::is_same_v<T, Memory>) {
          const std::string name = BufferName(problem, recipe, value);
          json["value"] = name.empty() ? Json() : Json(name);
        } else if constexpr (std::is_arithmetic_v<T> || std::is_same_v<T, std::vector<int64_t>>) {
          json["value"] = value;
        }
      },
      argument.value);
  return json;
}

Json BuffersJson(const Problem& problem, const Recipe& recipe) {
  Json buffers = Json::array();
  const auto add = [&](Memory::Role role, const char* word, const std::vector<TensorSpec>& all) {
    for (size_t i = 0; i < all.size(); ++i) {
      buffers.push_back({{"name", BufferName(problem, recipe, {role, i})},
                         {"role", word},
                         {"bytes", all[i].bytes()},
                         {"shape", all[i].shape}});
    }
  };
  add(Memory::kInput, "input", problem.inputs());
  add(Memory::kOutput, "output", problem.outputs());
  for (const auto& [memory, bytes] : recipe.scratch_bytes) {
    buffers.push_back({{"name", BufferName(problem, recipe, memory)},
                       {"role", memory == Memory::kZeroed ? "zeroed" : "scratch"},
                       {"bytes", bytes}});
  }
  return buffers;
}

}  // namespace

absl::StatusOr<SourceFiles> RecipeFamily::Emit(const Problem& problem, const Config& config,
                                               const DeviceInfo& device) const {
  if (problem.empty()) return absl::InvalidArgumentError("an empty problem runs no kernel");
  DeviceInfo through_opencl = device;
  through_opencl.backend = Backend::kOpenCl;
  const Recipe recipe = RecipeFor(problem, config, through_opencl);
  const std::string source = recipe.Source();
  Json json = {{"version", 1},
               {"problem", FormatProblem(problem)},
               {"config", config.ToString()},
               {"source", "kernel.cl"},
               {"build_options", recipe.build_options},
               {"binary_edits", Json::array()},
               {"buffers", BuffersJson(problem, recipe)},
               {"launches", Json::array()}};
  for (const auto& [from, to] : BinaryEdits(source)) {
    json["binary_edits"].push_back({{"replace", from}, {"with", to}});
  }
  for (const Launch& launch : recipe.launches) {
    Json arguments = Json::array();
    for (const Argument& argument : launch.arguments) {
      arguments.push_back(ArgumentJson(problem, recipe, argument));
    }
    json["launches"].push_back({{"kernel", launch.kernel},
                                {"global_size", launch.groups * launch.group_size},
                                {"local_size", launch.group_size},
                                {"once", launch.constant()},
                                {"arguments", arguments}});
  }
  return SourceFiles{{"kernel.cl", source}, {"launch.json", json.dump(2) + "\n"}};
}

}  // namespace hone::gpu
