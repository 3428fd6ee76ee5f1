#include "kernels/backends/opencl/runtime/missing_drivers.h"

#include <dlfcn.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"

namespace hone::opencl {
namespace {

struct GpuDriver {
  const char* vendor;
  const char* library;
  const char* stem;  // of every name that the library goes by
  const char* icd_file;
  const char* device_files;
};

constexpr GpuDriver kGpuDrivers[] = {
    {"NVIDIA", "libnvidia-opencl.so.1", "libnvidia-opencl", "nvidia.icd", "/dev/nvidia*"},
    {"AMD", "libamdocl64.so", "libamdocl64", "amdocl64.icd", "/dev/kfd"}};

// Drivers do not expect to be unloaded, so it stays.
bool Loads(const char* library) { return dlopen(library, RTLD_LAZY | RTLD_LOCAL) != nullptr; }

}  // namespace

std::vector<std::string> ExplainMissingDrivers() {
  std::string registry(absl::NullSafeStringView(std::getenv("OCL_ICD_VENDORS")));
  if (registry.empty()) registry = "/etc/OpenCL/vendors";

  std::vector<std::string> notes;
  std::vector<std::string> registered;
  std::error_code error;
  for (std::filesystem::directory_iterator file(registry, error); !error && file != end(file);
       file.increment(error)) {
    if (file->path().extension() != ".icd") continue;
    std::string& library = registered.emplace_back();
    std::getline(std::ifstream(file->path()), library);
    if (Loads(library.c_str())) continue;
    notes.push_back(
        absl::StrCat(file->path().string(),
                     " registers a driver that cannot be loaded: ", absl::CEscape(dlerror())));
  }

  for (const GpuDriver& driver : kGpuDrivers) {
    if (!Loads(driver.library)) continue;
    const bool is_registered = std::ranges::any_of(
        registered, [&](const std::string& name) { return absl::StrContains(name, driver.stem); });
    notes.push_back(
        is_registered
            ? absl::StrCat(
                  driver.vendor, "'s OpenCL driver is registered but finds no GPU: see that ",
                  "its kernel module is loaded, and that this user may open ", driver.device_files)
            : absl::StrCat(driver.vendor, "'s OpenCL driver is installed but not registered in ",
                           registry, ": put the line ", driver.library, " in a file ",
                           driver.icd_file,
                           " there, or in a folder of your own that OCL_ICD_VENDORS names"));
  }
  return notes;
}

}  // namespace hone::opencl
