#include "kernels/backends/cuda/compiler.h"

#include <dlfcn.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "base/status.h"
#include "kernels/backends/cuda/dialect.cl.inc"
#include "kernels/backends/cuda/standard.cl.inc"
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
  // Division and square roots are as exact as OpenCL's.
  return Build(absl::StrCat(kDialectSource, absl::StrReplaceAll(source, gpu::BinaryEdits(source))),
               architecture, {"-std=c++17", "-prec-div=false", "-prec-sqrt=false"}, "");
}

absl::StatusOr<std::string> Compiler::CompileUsers(const std::string& source, int architecture,
                                                   const std::string& options,
                                                   const std::string& kernel) const {
  std::vector<std::string> kept = absl::StrSplit(options, '\n', absl::SkipEmpty());
  // These are nvcc's, or name a GPU that may not be this one. NVRTC always optimises.
  std::erase_if(kept, [](const std::string& option) {
    return std::ranges::any_of(
        std::array{"-O", "-arch", "-code", "-gencode", "--gpu-", "--generate-code", "-Xcompiler"},
        [&](const char* start) { return option.starts_with(start); });
  });
  if (Dl_info found; dladdr(dlsym(library_, "nvrtcVersion"), &found)) {
    const auto folder = std::filesystem::path(found.dli_fname).parent_path();
    for (const char* headers : {"../include", "../../cuda_runtime/include"})
      kept.push_back("-I" + (folder / headers).string());
  }
  kept.emplace_back("-I/usr/local/cuda/include");
  return Build(source, architecture, std::move(kept), kernel);
}

absl::StatusOr<std::string> Compiler::Build(const std::string& source, int architecture,
                                            std::vector<std::string> words,
                                            const std::string& kernel) const {
  // NVRTC has none of the host's headers, and has built in most of what kernels want from them.
  constexpr const char* kHeaderNames[] = {"stdint.h", "cstdint", "float.h",  "cfloat",  "limits.h",
                                          "climits",  "math.h",  "cmath",    "stdio.h", "cstdio",
                                          "stdlib.h", "cuda.h",  "assert.h", "stddef.h"};
  const std::vector<const char*> headers(std::size(kHeaderNames), kStandardSource);
  void* program = nullptr;
  if (Call("nvrtcCreateProgram", &program, source.c_str(), "kernel.cl",
           int{std::size(kHeaderNames)}, headers.data(), kHeaderNames) != 0) {
    return ResourceExhausted("NVRTC cannot start a program");
  }
  const absl::Cleanup destroy = [&] { Call("nvrtcDestroyProgram", &program); };
  const auto read = [&](const std::string& function) {
    size_t size = 0;
    Call((function + "Size").c_str(), program, &size);
    std::string bytes(size, '\0');
    Call(function.c_str(), program, bytes.data());
    return bytes;
  };

  const std::string target = absl::StrCat("-arch=sm_", architecture, architecture == 90 ? "a" : "");
  std::vector<const char*> options = {target.c_str(), "-default-device", "-w"};
  for (const std::string& word : words) options.push_back(word.c_str());
  if (!kernel.empty()) Call("nvrtcAddNameExpression", program, kernel.c_str());
  if (const int error =
          Call("nvrtcCompileProgram", program, static_cast<int>(options.size()), options.data())) {
    return Internal("NVRTC error ", error, ":\n", read("nvrtcGetProgramLog").c_str());
  }
  if (kernel.empty()) return read("nvrtcGetCUBIN");
  const char* lowered = "";
  Call("nvrtcGetLoweredName", program, kernel.c_str(), &lowered);
  return read("nvrtcGetCUBIN") + '\0' + lowered;
}

}  // namespace hone::cuda
