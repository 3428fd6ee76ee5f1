// What families ask of a device, checked without one, so that NVIDIA's are covered too.

#include <gtest/gtest.h>

#include <nlohmann/json.hpp>
#include <set>

#include "kernels/backends/gpu/recipe_family.h"
#include "kernels/core/problem_text.h"
#include "tests/kernels/gpu/test_device.h"
#include "tests/kernels/harness.h"

namespace hone::gpu {
namespace {

DeviceInfo SmallGpu() {
  return {.id = "opencl:0",
          .backend = Backend::kOpenCl,
          .is_gpu = true,
          .compute_units = 4,
          .max_work_group = 64,
          .local_memory_bytes = 32 << 10};
}

// The launches, and the source without the macros that nothing in it uses.
std::string Behaviour(const Family& family, const Problem& problem, const Config& config) {
  const Recipe recipe =
      static_cast<const RecipeFamily&>(family).RecipeFor(problem, config, Hopper());
  std::string text = recipe.body;
  std::istringstream definitions(recipe.definitions);
  for (std::string define, name, value;
       definitions >> define >> name && getline(definitions, value);) {
    if (recipe.body.find(name.substr(0, name.find('('))) != std::string::npos) text += name + value;
  }
  const SourceFiles files = family.Emit(problem, config, Hopper()).value();
  return text + nlohmann::json::parse(files.at("launch.json"))["launches"].dump();
}

// Two valid configs that differ in this parameter alone.
std::optional<std::pair<Config, Config>> Neighbours(const Space& space, const Space::Axis& axis) {
  std::mt19937_64 random(1);
  for (const Config& config : space.Sample(100, random)) {
    for (const Value& value : axis.values) {
      const Config other = Config(config).Set(axis.name, value);
      if (other != config && space.Allows(other)) return std::pair{config, other};
    }
  }
  return std::nullopt;
}

TEST(Recipes, EveryParameterChangesTheCodeOrTheLaunch) {
  for (const auto& [name, words] : HomeProblems()) {
    const Family& family = testing::FamilyNamed(name);
    const Problem problem = testing::MakeProblem(words);
    const Space space = family.SpaceFor(problem, Hopper());
    for (const Space::Axis& axis : space.axes()) {
      const auto pair = Neighbours(space, axis);
      ASSERT_TRUE(pair) << name << " cannot vary " << axis.name;
      EXPECT_TRUE(Behaviour(family, problem, pair->first) !=
                  Behaviour(family, problem, pair->second))
          << name << " ignores " << axis.name;
    }
  }
}

TEST(Recipes, NoFamilyIsAnotherUnderANewName) {
  for (const char* words : {"softmax --shape 3x8192", "matmul --shape 4x512x512 --dtype f16"}) {
    const Problem problem = testing::MakeProblem(words);
    std::set<std::string> designs;
    for (const Family* family : FamiliesFor(problem, Hopper())) {
      const Recipe recipe = static_cast<const RecipeFamily*>(family)->RecipeFor(
          problem, Guesses(*family, problem, Hopper()).front(), Hopper());
      std::string design = recipe.body;
      for (const Launch& launch : recipe.launches) design += launch.kernel;
      EXPECT_TRUE(designs.insert(design).second) << family->name();
    }
    EXPECT_GE(designs.size(), 6);
  }
}

TEST(Recipes, GuessesAreValidAndFitTheDevice) {
  std::mt19937_64 random(1);
  std::vector<Problem> problems;
  for (const char* words :
       {"softmax --shape 0x5", "softmax --shape 5x0", "softmax --shape 3x0x4 --axis 1",
        "softmax --shape 3x4x0 --axis 1", "softmax --shape 1x3000000000",
        "softmax --shape 3000000000x1", "matmul --shape 0x0x0", "matmul --shape 5x5x5 --batch 0",
        "matmul --shape 1x1x3000000000 --dtype f16", "matmul --shape 3x3x3 --batch 9000000"}) {
    problems.push_back(testing::MakeProblem(words));
  }
  for (int i = 0; i < 20; ++i) {
    problems.push_back(testing::RandomSoftmax(testing::kSoftmaxDTypes[i % 7], 300000, random));
    problems.push_back(testing::RandomMatmul(testing::kSoftmaxDTypes[i % 3], 5000, random));
    problems.push_back(testing::RandomQuantized(testing::kSoftmaxDTypes[i % 5], 1000, random));
  }
  for (const DeviceInfo& device : {Hopper(), SmallGpu()}) {
    for (const Problem& problem : problems) {
      SCOPED_TRACE(FormatProblem(problem));
      ASSERT_FALSE(FamiliesFor(problem, device).empty());
      const Config served = DefaultConfig(problem, device);
      for (const Family* family : FamiliesFor(problem, device)) {
        for (const Config& config : Guesses(*family, problem, device)) {
          ASSERT_EQ(family->SpaceFor(problem, device).Check(config), absl::OkStatus());
          if (problem.empty()) continue;
          const Recipe recipe =
              static_cast<const RecipeFamily*>(family)->RecipeFor(problem, config, device);
          int64_t scratch = 0;
          for (const auto& [memory, bytes] : recipe.scratch_bytes) scratch += bytes;
          EXPECT_LE(scratch, problem.bytes_moved() - problem.outputs()[0].bytes() + (64 << 20));
          for (const Launch& launch : recipe.launches) {
            EXPECT_LE(launch.group_size, device.max_work_group) << config.ToString();
            EXPECT_GT(launch.groups, 0) << config.ToString();
            EXPECT_TRUE(config != served || launch.groups < int64_t{1} << 31) << config.ToString();
          }
        }
      }
    }
  }
}

}  // namespace
}  // namespace hone::gpu
