// Runs emitted kernels as a program without hone would: from the two files and the OpenCL API.

#include <gtest/gtest.h>

#include <nlohmann/json.hpp>

#include "absl/strings/str_replace.h"
#include "kernels/backends/opencl/api.h"
#include "tests/kernels/gpu/test_device.h"
#include "tests/kernels/harness.h"

namespace hone::gpu {
namespace {

cl::Device FindDevice(const std::string& name) {
  std::vector<cl::Platform> platforms;
  cl::Platform::get(&platforms);
  for (const cl::Platform& platform : platforms) {
    std::vector<cl::Device> devices;
    platform.getDevices(CL_DEVICE_TYPE_ALL, &devices);
    for (const cl::Device& device : devices) {
      if (device.getInfo<CL_DEVICE_NAME>().find(name) != std::string::npos) return device;
    }
  }
  return {};
}

cl::Program BuildEmitted(const cl::Context& context, const SourceFiles& files,
                         const nlohmann::json& launch) {
  const std::string options = launch["build_options"];
  cl::Program program(context, files.at(launch["source"]));
  EXPECT_EQ(program.build(options.c_str()), CL_SUCCESS);
  if (launch["binary_edits"].empty()) return program;
  const auto built = program.getInfo<CL_PROGRAM_BINARIES>().front();
  std::string text(built.begin(), built.end());
  for (const auto& edit : launch["binary_edits"]) {
    absl::StrReplaceAll({{edit["replace"].get<std::string>(), edit["with"].get<std::string>()}},
                        &text);
  }
  program =
      cl::Program(context, context.getInfo<CL_CONTEXT_DEVICES>(), {{text.begin(), text.end()}});
  EXPECT_EQ(program.build(options.c_str()), CL_SUCCESS);
  return program;
}

cl_int SetEmittedArgument(cl::Kernel& kernel, cl_uint index, const nlohmann::json& argument,
                          std::map<std::string, cl::Buffer>& buffers) {
  const nlohmann::json &type = argument["type"], &value = argument["value"];
  if (type == "buffer")
    return kernel.setArg(index, value.is_null() ? cl::Buffer() : buffers.at(value));
  if (type == "int") return kernel.setArg(index, value.get<cl_int>());
  if (type == "long") return kernel.setArg(index, value.get<cl_long>());
  if (type == "float") return kernel.setArg(index, value.get<float>());
  const auto longs = value.get<std::vector<cl_long>>();
  return kernel.setArg(index, longs.size() * sizeof(cl_long), longs.data());
}

void CheckEmitted(absl::string_view words, absl::string_view config_text) {
  const DeviceInfo& info = TestDevice().info();
  const Problem problem = testing::MakeProblem(words);
  const Config config = config_text.empty() ? DefaultConfig(problem, info)
                                            : ResolveConfig(config_text, problem, info).value();
  const SourceFiles files =
      FindFamily(problem.op(), config.family())->Emit(problem, config, info).value();
  std::mt19937_64 random(1);
  const std::vector<Bytes> inputs = RandomInputs(problem, random);

  const auto launch = nlohmann::json::parse(files.at("launch.json"));
  const cl::Context context(FindDevice(info.name));
  const cl::CommandQueue queue(context);
  const cl::Program program = BuildEmitted(context, files, launch);
  std::map<std::string, cl::Buffer> buffers;
  auto input = inputs.begin();
  for (const auto& buffer : launch["buffers"]) {
    Bytes content = buffer["role"] == "input" ? *input++ : Bytes(buffer["bytes"].get<size_t>());
    buffers[buffer["name"]] =
        cl::Buffer(context, CL_MEM_COPY_HOST_PTR, content.size(), content.data());
  }
  for (const auto& step : launch["launches"]) {
    cl::Kernel kernel(program, step["kernel"].get<std::string>().c_str());
    cl_uint index = 0;
    for (const auto& argument : step["arguments"]) {
      ASSERT_EQ(SetEmittedArgument(kernel, index++, argument, buffers), CL_SUCCESS) << argument;
    }
    ASSERT_EQ(queue.enqueueNDRangeKernel(kernel, cl::NullRange, step["global_size"].get<size_t>(),
                                         step["local_size"].get<size_t>()),
              CL_SUCCESS);
  }
  Bytes output(problem.outputs()[0].bytes());
  ASSERT_EQ(queue.enqueueReadBuffer(buffers.at("output"), CL_TRUE, 0, output.size(), output.data()),
            CL_SUCCESS);
  EXPECT_EQ(Compare(problem.dtype(), problem.op().reference(problem, inputs)[0], output),
            absl::OkStatus());
}

TEST(Emit, ASoftmaxRunsWithoutHone) { CheckEmitted("softmax --shape 13x301 --beta 0.7", "staged"); }

TEST(Emit, APackedMatmulRunsWithoutHone) { CheckEmitted("matmul --shape 37x44x29", "reshaped"); }

TEST(Emit, TheDefaultHalfMatmulRunsWithoutHone) {
  CheckEmitted("matmul --shape 70x72x64 --batch 2 --dtype f16 --bias-shape 72 --activation gelu",
               "");
}

}  // namespace
}  // namespace hone::gpu
