// What a T1 file means, with no device.

#include <gtest/gtest.h>

#include <nlohmann/json.hpp>

#include "absl/strings/match.h"
#include "kernels/backends/cuda/compiler.h"
#include "kernels/core/catalog.h"
#include "kernels/core/problem_text.h"
#include "kernels/custom/contents.h"
#include "kernels/custom/library.h"
#include "kernels/custom/user_family.h"

namespace hone::custom {
namespace {

using Json = nlohmann::json;

class T1File : public ::testing::Test {
 protected:
  absl::StatusOr<Problem> Read(const std::string& options = "") {
    files_.contents[files_.spec] = spec_.dump();
    HONE_ASSIGN_OR_RETURN(const std::string id, KeepSent(files_, {}));
    return ParseProblem(absl::StrCat("kernel scale --source ", id, " ", options));
  }

  static const UserFamily& FamilyOf(const Problem& problem) {
    return static_cast<const UserFamily&>(*problem.families()[0].family);
  }

  gpu::Recipe RecipeOf(const std::string& config, const std::string& options = "") {
    const Problem problem = Read(options).value();
    return FamilyOf(problem).RecipeFor(ResolveConfig(config, problem, device_).value()).value();
  }

  void SetParameters(const std::map<std::string, std::string>& values,
                     const Json& conditions = {}) {
    Json& space = spec_["ConfigurationSpace"] = {};
    for (const auto& [name, text] : values)
      space["TuningParameters"].push_back({{"Name", name}, {"Values", text}});
    for (const Json& text : conditions) space["Conditions"].push_back({{"Expression", text}});
  }

  Json spec_ = Json::parse(R"json({
    "ConfigurationSpace": {"TuningParameters": [
      {"Name": "items", "Type": "int", "Values": "[64, 16, 32, 16.0, 4096]"},
      {"Name": "tile", "Type": "uint", "Values": "range(1, 4)", "Default": [7]}]},
    "KernelSpecification": {
      "Language": "OpenCL", "KernelName": "scale", "KernelFile": "scale.cl",
      "ProblemSize": [1000, 3],
      "GlobalSize": {"X": "ProblemSize[0] // tile"}, "LocalSize": {"X": "items"},
      "Arguments": [
        {"Name": "y", "Type": "float", "MemoryType": "Vector",
         "Size": "ProblemSize[0] + max(tile)"},
        {"Type": "int32", "MemoryType": "Scalar", "FillValue": "ProblemSize[0]"}]}})json");
  Json& kernel_ = spec_["KernelSpecification"];
  KernelFiles files_ = {"/k/scale.json", "/k/scale.cl", {{"/k/scale.cl", "// body\n"}}};
  DeviceInfo device_ = {.id = "opencl:0", .backend = Backend::kOpenCl, .max_work_group = 1024};
};

TEST_F(T1File, GivesASpaceADefaultAndAKey) {
  const Problem problem = Read("--size 77x9").value();
  EXPECT_EQ(FamilyOf(problem).SpaceFor(problem, device_).Count(), 9);
  EXPECT_EQ(DefaultConfig(problem, device_).ToString(), "scale:items=64,tile=3");
  EXPECT_EQ(problem.key().ToString(), "kernel f32 scale 77x9");
  EXPECT_EQ(problem.outputs()[0].shape, Shape{80});

  const Problem stored =
      ParseStoredProblem("kernel /any/scale.json --size 77x9 --source 0").value();
  EXPECT_EQ(stored.key(), problem.key());
  EXPECT_FALSE(CanRun(stored, device_));
}

TEST_F(T1File, CountsGlobalSizesAsItsTypeSays) {
  const auto groups = [&] {
    const gpu::Launch launch = RecipeOf("scale:items=16,tile=2").launches[0];
    return Shape{launch.groups, launch.groups_yz[0], launch.groups_yz[1]};
  };
  EXPECT_EQ(groups(), (Shape{32, 3, 1}));
  kernel_["GlobalSizeType"] = "CUDA";
  kernel_["GlobalSize"]["Y"] = 2;
  EXPECT_EQ(groups(), (Shape{500, 2, 1}));
  kernel_["GridDivX"] = {"items", "tile * 2"};
  EXPECT_EQ(groups(), (Shape{16, 2, 1}));
}

TEST_F(T1File, KeepsAnyValueAsText) {
  SetParameters({{"items", "[8]"},
                 {"tile", "[1]"},
                 {"rate", "[2.0, 1e-07, 0.5]"},
                 {"word", R"(['unsigned int', '', '007', 'f(a,b)=1%', '-cl-opt-disable'])"}},
                {"rate < 1 or word == ''"});
  const Problem problem = Read().value();
  std::string all;
  FamilyOf(problem).SpaceFor(problem, device_).ForEach([&](const Config& config) {
    EXPECT_EQ(Config::Parse(config.ToString()).value(), config);
    const gpu::Recipe recipe = FamilyOf(problem).RecipeFor(config).value();
    EXPECT_EQ(recipe.build_options, "-w\n");
    all += recipe.definitions;
    return true;
  });
  for (const char* line :
       {"rate 2.0", "rate 1e-07", "word unsigned int", "word ", "word 007", "word f(a,b)=1%"})
    EXPECT_TRUE(absl::StrContains(all, absl::StrCat("#define ", line, "\n"))) << line;
}

TEST_F(T1File, CountsIncludedFilesAsSource) {
  kernel_["CompilerOptions"] = {"-I", "lib", "-DX=1 -I/opt/other"};
  files_.contents = {
      {"/k/scale.cl", "#include \"a.h\"\n/*\n#include \"b.h\"\n*/\n # include <b.h>\n"},
      {"/k/a.h", "\ufeff#pragma once\r\n#include \"a.h\"\r\nint a;"},
      {"/k/lib/b.h", "int b;"}};
  const gpu::Recipe recipe = RecipeOf("scale");
  EXPECT_EQ(recipe.build_options, "-w\n-DX=1\n-I/opt/other");
  EXPECT_TRUE(absl::StrContains(recipe.body, "\nint a;\n#endif\n")) << recipe.body;
  EXPECT_TRUE(absl::StrContains(recipe.body, "/*\n#include \"b.h\"\n*/\n#line 1 \"b.h\"\nint b;"));

  const auto digest = [&] { return FamilyOf(Read().value()).Digest(); };
  const std::string before = digest();
  files_.contents["/k/a.h"] = "#pragma once\n#include \"a.h\"\nint a;";
  kernel_["ProblemSize"] = {8, 8};
  EXPECT_EQ(digest(), before);
  files_.contents["/k/lib/b.h"] = "int c;";
  EXPECT_NE(digest(), before);
}

TEST_F(T1File, RefusesAFieldByItsName) {
  const std::string kernel = "/KernelSpecification", first = kernel + "/Arguments/0";
  const std::string tile = "/ConfigurationSpace/TuningParameters/1";
  const std::tuple<std::string, Json, std::string> rows[] = {
      {first + "/FillType", "Script", "Arguments[y].FillType is Script"},
      {first + "/FillType", "BinaryHDF", "FillType is BinaryHDF"},
      {first + "/Type", "float3", "Arguments[y].Type is float3"},
      {first + "/AccessType", "ReadOnly", "has no Vector that the kernel writes"},
      {first + "/MemoryType", "Symbol", "only CUDA has"},
      {first + "/Size", "tile * 2", "the Size of y"},
      {first + "/Size", nullptr, "Arguments[y].Size is missing"},
      {kernel + "/Arguments/1/FillValue", 0.5, "arg1: 0.5 is no value of int32"},
      {kernel + "/Language", "Vulkan", "Language is Vulkan"},
      {kernel + "/Profiling", true, "Profiling is on"},
      {kernel + "/SimulationInput", "x", "SimulationInput is set"},
      {kernel + "/LocalSize/Y", "rows", "LocalSize.Y: in 'rows', the name rows is unknown"},
      {kernel + "/CompilerOptions", {"-DA\n#error"}, "has a control character"},
      {kernel + "/ReferenceArguments", {{{"TargetName", "z"}}}, "TargetName is the name of no"},
      {tile + "/Values", "[]", "TuningParameters[tile].Values has 0 values"},
      {tile + "/Values", R"(['1\n#error'])", "has a control character"},
      {tile + "/Name", "a b", "must be a name as C has them"},
      {tile + "/Name", "items", "is there twice"},
      {"/Budget", {{{"Type", "Joules"}, {"BudgetValue", 1}}}, "Budget[0].Type is Joules"}};
  const Json good = spec_;
  for (const auto& [place, value, cause] : rows) {
    spec_[Json::json_pointer(place)] = value;
    const absl::Status status = Read().status();
    EXPECT_TRUE(absl::IsInvalidArgument(status) && absl::StrContains(status.message(), cause))
        << status;
    spec_ = good;
  }
}

TEST_F(T1File, FindsConfigsAmongABillionPoints) {
  std::map<std::string, std::string> values = {{"items", "range(1, 11)"}, {"tile", "range(1, 11)"}};
  for (const char* name : {"a", "b", "c", "d", "e", "f", "g"}) values[name] = "range(10)";
  // The first can be settled before the later parameters are, and the second cannot.
  for (const char* condition : {"a == 9 and b == 9 and c == 9 and d == 9",
                                "(a + 11*b + 101*c + 1009*d + 3001*e + 5003*f + 7001*g + "
                                "37*items + 577*tile) % 10000 == 9999"}) {
    SetParameters(values, {condition});
    const Problem problem = Read().value();
    const Space space = FamilyOf(problem).SpaceFor(problem, device_);
    EXPECT_TRUE(space.Check(DefaultConfig(problem, device_)).ok());
    std::mt19937_64 random(1);
    const std::vector<Config> sample = space.Sample(5, random);
    EXPECT_EQ(std::ranges::count_if(sample, [&](auto& config) { return space.Allows(config); }), 5);
    if (condition[0] == 'a') {
      EXPECT_EQ(space.Count(), 100'000);
    }
  }
}

TEST_F(T1File, SaysWhyNoConfigIsValid) {
  for (const auto& [condition, cause] : {std::pair{"items < 0", "breaks the rule that items < 0"},
                                         {"items < 'a'", "does not suit the types"}}) {
    SetParameters({{"items", "[1, 2]"}, {"tile", "[1]"}}, {condition});
    const Problem problem = Read().value();
    EXPECT_TRUE(absl::StrContains(FamilyOf(problem).Supports(problem, device_).message(), cause));
  }
}

TEST_F(T1File, FillsWideIntegersExactly) {
  kernel_["Arguments"][0] = {{"Type", "uint64"},
                             {"MemoryType", "Vector"},
                             {"Size", 2},
                             {"FillType", "Generator"},
                             {"DataSource", "2**64 - 1 - i"}};
  const Problem problem = Read().value();
  const Instance& instance = FamilyOf(problem).instance();
  const Argument& argument = instance.arguments[0];
  Bytes want(16, std::byte{0xFF});
  EXPECT_FALSE(
      CompareContents(argument, ContentsOf(instance, argument, argument.fill, 2).value(), want)
          .ok());
  want[8] = std::byte{0xFE};
  EXPECT_EQ(ContentsOf(instance, argument, argument.fill, 2).value(), want);
}

TEST(Contents, AreComparedAsTheMethodSays) {
  const auto accepts = [](Tolerance tolerance, std::vector<float> got) {
    const std::vector<float> want = {100, 1, 0, NAN, INFINITY};
    got.insert(got.end(), want.begin() + std::ssize(got), want.end());
    const auto bytes = [](const std::vector<float>& values) {
      const auto* data = reinterpret_cast<const std::byte*>(values.data());
      return Bytes(data, data + 4 * values.size());
    };
    return CompareContents({.tolerance = tolerance}, bytes(want), bytes(got)).ok();
  };
  EXPECT_TRUE(accepts({}, {100.005, 1.0001, 0.00005}));
  EXPECT_FALSE(accepts({}, {100, 1.001}));
  EXPECT_FALSE(accepts({}, {NAN}));
  EXPECT_FALSE(accepts({}, {100, 1, 0, 0}));
  EXPECT_FALSE(accepts({}, {100, 1, 0, NAN, 1e38}));
  EXPECT_TRUE(accepts({Tolerance::kEach, 0.5}, {100.4, 1.4}));
  EXPECT_FALSE(accepts({Tolerance::kSum, 0.5}, {100.4, 1.4}));
  EXPECT_TRUE(accepts({Tolerance::kRelative, 0.1}, {109}));
  EXPECT_FALSE(accepts({Tolerance::kRelative, 0.1}, {100, 1.2}));
}

TEST_F(T1File, CompilesCudaAsPeopleWriteIt) {
  kernel_.merge_patch(
      {{"Language", "CUDA"},
       {"KernelName", "mine::scale<float, tile>"},
       {"CompilerOptions", {"-O3", "-std=c++11", "-arch=sm_35", "-use_fast_math"}}});
  device_.backend = Backend::kCuda;
  SetParameters({{"items", "[32]"}, {"tile", "[2]"}, {"loop_unroll_factor_i", "[0, 2]"}});
  files_.contents["/k/scale.cl"] = R"(
      #include <stdint.h>
      #include <math.h>
      static_assert(kernel_tuner && grid_size_x == 500, "");
      namespace mine {
      template <typename T, int n> __global__ void scale(T* y, int32_t count) {
      #pragma unroll loop_unroll_factor_i
        for (uint32_t i = 0; i < count; ++i) y[i] = sqrtf(y[i]) * n;
      }
      })";
  const cuda::Compiler compiler = cuda::Compiler::Load(13).value();
  const auto compile = [&](const std::string& config) {
    const gpu::Recipe recipe = RecipeOf(config);
    return compiler.CompileUsers(recipe.Source(), 90, recipe.build_options,
                                 recipe.launches[0].kernel);
  };
  for (const char* config : {"scale", "scale:loop_unroll_factor_i=2"})
    EXPECT_TRUE(absl::EndsWith(compile(config).value(), "_ZN4mine5scaleIfLi2EEEvPT_i"));
  files_.contents["/k/scale.cl"] = "\n\nnonsense";
  EXPECT_TRUE(absl::StrContains(compile("scale").status().message(), "scale.cl(3): error"));
}

TEST(Tutorial, ItsCudaKernelCompiles) {
  const std::string id =
      KeepSent(KernelFiles::Gather(HONE_EXAMPLES "/convolution_cuda.json").value(), {}).value();
  const Problem problem = ParseProblem("kernel x --source " + id).value();
  const DeviceInfo device = {.backend = Backend::kCuda, .max_work_group = 1024};
  const auto& family = static_cast<const UserFamily&>(*problem.families()[0].family);
  for (const char* config : {"convolution", "convolution:use_local=1,unroll=1,tile_y=4"}) {
    const gpu::Recipe recipe =
        family.RecipeFor(ResolveConfig(config, problem, device).value()).value();
    EXPECT_EQ(recipe.symbols.at(0).name, "filter");
    EXPECT_EQ(cuda::Compiler::Load(13)
                  ->CompileUsers(recipe.Source(), 90, recipe.build_options, "convolution")
                  .status(),
              absl::OkStatus());
  }
}

}  // namespace
}  // namespace hone::custom
