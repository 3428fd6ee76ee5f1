#include "kernels/backends/opencl/pocl.h"

#include <fcntl.h>

#include <cstdlib>
#include <filesystem>

#include "base/descriptor.h"
#include "base/status.h"

namespace hone::opencl {
namespace {

std::filesystem::path PoclFolder() {
  constexpr std::pair<const char*, const char*> kPlaces[] = {
      {"POCL_CACHE_DIR", ""}, {"XDG_CACHE_HOME", "/pocl"}, {"HOME", "/.cache/pocl"}};
  for (const auto& [variable, below] : kPlaces) {
    if (const char* folder = std::getenv(variable); folder && *folder)
      return absl::StrCat(folder, below);
  }
  return "/tmp/pocl";
}

}  // namespace

absl::Status CheckPoclFolder() {
  constexpr int kMebibytes = 4;
  const std::filesystem::path folder = PoclFolder();
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (!error) {
    // Only a real file meets quotas and limits as well as a full disk.
    std::string name = folder / "hone-XXXXXX";
    const Descriptor file(mkostemp(name.data(), O_CLOEXEC));
    error.assign(file.valid() ? posix_fallocate(file.get(), 0, kMebibytes << 20) : errno,
                 std::generic_category());
    unlink(name.c_str());
  }
  if (!error) return absl::OkStatus();
  return Unavailable("PoCL needs to write ", kMebibytes, " MiB in ", folder.string(), " (",
                     error.message(), "); make room, or name another folder in POCL_CACHE_DIR");
}

}  // namespace hone::opencl
