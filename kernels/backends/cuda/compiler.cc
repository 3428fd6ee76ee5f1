#include "kernels/backends/cuda/compiler.h"

#include <dlfcn.h>

#include <cstdlib>
#include <filesystem>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "base/status.h"
#include "kernels/backends/cuda/dialect.cl.inc"
#include "kernels/backends/gpu/recipe.h"

namespace hone::cuda {

template <typename... Arguments>
int Compiler::Call(const char* name, Arguments... arguments) const {
  const auto function = reinterpret_cast<int (*)(Arguments...)>(dlsym(library_, name));
  return function ? function(arguments...) : -1;
}

absl::StatusOr<Compiler> Compiler::Load(int major) {
  constexpr int kOldestMajor = 12;
  std::vector<std::string> places;
  if (const char* named = std::getenv("HONE_NVRTC"); named && *named) {
    places = {named};
  } else {
    for (int each = major; each >= kOldestMajor; --each) {
      for (const char* folder : {"", "/usr/local/cuda/lib64/"})
        places.push_back(absl::StrCat(folder, "libnvrtc.so.", each));
    }
  }
  for (const std::filesystem::path place : places) {
    Compiler compiler(dlopen(place.c_str(), RTLD_LAZY));
    int version[2] = {};
    if (!compiler.library_ || compiler.Call("nvrtcVersion", &version[0], &version[1]) != 0)
      continue;
    compiler.version_ = absl::StrJoin(version, ".");
    // NVRTC asks for this by its bare name, which is not found in a folder off the library path.
    dlopen((place.parent_path() / ("libnvrtc-builtins.so." + compiler.version_)).c_str(),
           RTLD_LAZY);
    return compiler;
  }
  return FailedPrecondition("NVRTC cannot be loaded from ", absl::StrJoin(places, " or "),
                            "; install it, or name its library in HONE_NVRTC");
}

absl::StatusOr<std::string> Compiler::Compile(const std::string& source, int architecture) const {
  const std::string text =
      absl::StrCat(kDialectSource, absl::StrReplaceAll(source, gpu::BinaryEdits(source)));
  void* program = nullptr;
  if (Call("nvrtcCreateProgram", &program, text.c_str(), "kernel.cl", 0, nullptr, nullptr) != 0)
    return ResourceExhausted("NVRTC cannot start a program");
  const absl::Cleanup destroy = [&] { Call("nvrtcDestroyProgram", &program); };
  const auto read = [&](const std::string& function) {
    size_t size = 0;
    Call((function + "Size").c_str(), program, &size);
    std::string bytes(size, '\0');
    Call(function.c_str(), program, bytes.data());
    return bytes;
  };

  const std::string target = absl::StrCat("-arch=sm_", architecture, architecture == 90 ? "a" : "");
  // Division and square roots are as exact as OpenCL's.
  const char* const options[] = {target.c_str(),    "-std=c++17",       "-default-device",
                                 "-prec-div=false", "-prec-sqrt=false", "-w"};
  const int error = Call("nvrtcCompileProgram", program, int{std::size(options)}, options);
  if (error == 0) return read("nvrtcGetCUBIN");
  return Internal("NVRTC error ", error, ": ", read("nvrtcGetProgramLog").c_str());
}

}  // namespace hone::cuda
