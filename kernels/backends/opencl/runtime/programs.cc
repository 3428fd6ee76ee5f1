#include "kernels/backends/opencl/runtime/programs.h"

#include "absl/strings/str_replace.h"
#include "base/status.h"
#include "kernels/backends/opencl/recipe.h"
#include "kernels/backends/opencl/runtime/binary_folder.h"

namespace hone::opencl {
namespace {

constexpr size_t kLogBytes = 2000;

absl::StatusOr<std::string> BinaryOf(const cl::Program& program) {
  cl::Program::Binaries binaries;
  HONE_RETURN_IF_ERROR(
      StatusOf(program.getInfo(CL_PROGRAM_BINARIES, &binaries), "reading a program's binary"));
  return std::string(binaries.front().begin(), binaries.front().end());
}

}  // namespace

absl::StatusOr<cl::Program> Programs::Get(const std::string& source) {
  const auto make = [&]() -> absl::StatusOr<std::shared_ptr<cl::Program>> {
    HONE_ASSIGN_OR_RETURN(cl::Program program, LoadOrBuild(source));
    return std::make_shared<cl::Program>(std::move(program));
  };
  HONE_ASSIGN_OR_RETURN(const auto program, recent_.Get(source, make));
  return *program;
}

absl::StatusOr<cl::Program> Programs::LoadOrBuild(const std::string& source) const {
  const std::string key =
      absl::StrCat(device_.getInfo<CL_DEVICE_NAME>(), "\n", device_.getInfo<CL_DRIVER_VERSION>(),
                   "\n", kBuildOptions, "\n", source);
  if (const std::optional<std::string> kept = LoadBinary(folder_, key)) {
    if (absl::StatusOr<cl::Program> program = FromBinary(*kept); program.ok()) return program;
  }

  HONE_ASSIGN_OR_RETURN(cl::Program program, Build(cl::Program(context_, source)));
  const auto edits = BinaryEdits(source);
  if (folder_.empty() && edits.empty()) return program;
  HONE_ASSIGN_OR_RETURN(std::string binary, BinaryOf(program));
  if (!edits.empty()) {
    absl::StrReplaceAll(edits, &binary);
    HONE_ASSIGN_OR_RETURN(program, FromBinary(binary));
  }
  SaveBinary(folder_, key, binary);
  return program;
}

absl::StatusOr<cl::Program> Programs::FromBinary(const std::string& binary) const {
  cl_int error;
  cl::Program program(context_, {device_}, {{binary.begin(), binary.end()}}, nullptr, &error);
  HONE_RETURN_IF_ERROR(StatusOf(error, "loading a built program"));
  return Build(std::move(program));
}

absl::StatusOr<cl::Program> Programs::Build(cl::Program program) const {
  const cl_int error = program.build(std::vector{device_}, kBuildOptions);
  if (error == CL_SUCCESS) return program;
  const std::string log = program.getBuildInfo<CL_PROGRAM_BUILD_LOG>(device_);
  return StatusOf(error, absl::StrCat("building a kernel: ", log.substr(0, kLogBytes)));
}

}  // namespace hone::opencl
