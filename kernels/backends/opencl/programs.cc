#include "kernels/backends/opencl/programs.h"

#include <fstream>

#include "absl/strings/str_replace.h"
#include "base/status.h"
#include "kernels/backends/gpu/runtime/binary_folder.h"
#include "kernels/backends/opencl/pocl.h"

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

// PoCL keeps built programs on disk itself, and compiles each kernel a second time to give a
// binary.
Programs::Programs(cl::Context context, cl::Device device, const DeviceOptions& options)
    : context_(std::move(context)),
      device_(std::move(device)),
      is_pocl_(
          IsPocl(cl::Platform(device_.getInfo<CL_DEVICE_PLATFORM>()).getInfo<CL_PLATFORM_NAME>())),
      folder_(is_pocl_ ? "" : options.program_cache),
      salt_file_(SaltFile(options)) {}

absl::StatusOr<cl::Program> Programs::Get(const std::string& source, const std::string& options) {
  const auto make = [&]() -> absl::StatusOr<std::shared_ptr<cl::Program>> {
    HONE_ASSIGN_OR_RETURN(cl::Program program, LoadOrBuild(source, options));
    return std::make_shared<cl::Program>(std::move(program));
  };
  HONE_ASSIGN_OR_RETURN(const auto program, recent_.Get(options + source, make));
  return *program;
}

absl::StatusOr<cl::Program> Programs::LoadOrBuild(const std::string& source,
                                                  const std::string& options) const {
  const std::string key =
      absl::StrCat(device_.getInfo<CL_DEVICE_NAME>(), "\n", device_.getInfo<CL_DRIVER_VERSION>(),
                   "\n", options, "\n", source);
  if (const std::optional<std::string> kept = gpu::LoadBinary(folder_, key)) {
    if (auto program = FromBinary(*kept, options); program.ok()) return program;
  }

  if (is_pocl_) HONE_RETURN_IF_ERROR(CheckPoclFolder());
  HONE_ASSIGN_OR_RETURN(cl::Program program, Build(cl::Program(context_, source), options));
  const auto edits = gpu::BinaryEdits(source);
  if (folder_.empty() && edits.empty()) return program;
  HONE_ASSIGN_OR_RETURN(std::string binary, BinaryOf(program));
  if (!edits.empty()) {
    absl::StrReplaceAll(edits, &binary);
    HONE_ASSIGN_OR_RETURN(program, FromBinary(binary, options));
  }
  gpu::SaveBinary(folder_, key, binary);
  return program;
}

absl::StatusOr<cl::Program> Programs::FromBinary(const std::string& binary,
                                                 const std::string& options) const {
  cl_int error;
  cl::Program program(context_, {device_}, {{binary.begin(), binary.end()}}, nullptr, &error);
  HONE_RETURN_IF_ERROR(StatusOf(error, "loading a built program"));
  return Build(std::move(program), options);
}

absl::StatusOr<cl::Program> Programs::Build(cl::Program program, std::string options) const {
  if (uint32_t salt = 0; (std::ifstream(salt_file_) >> salt) && salt != 0)
    absl::StrAppend(&options, " -DHONE_SALT=", salt);
  const cl_int error = program.build(std::vector{device_}, options.c_str());
  if (error == CL_SUCCESS) return program;
  const std::string log = program.getBuildInfo<CL_PROGRAM_BUILD_LOG>(device_);
  return StatusOf(error, absl::StrCat("building a kernel:\n", log.substr(0, kLogBytes)));
}

}  // namespace hone::opencl
