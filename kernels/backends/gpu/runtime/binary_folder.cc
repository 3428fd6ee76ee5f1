#include "kernels/backends/gpu/runtime/binary_folder.h"

#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <sstream>
#include <vector>

#include "absl/strings/str_cat.h"

namespace hone::gpu {
namespace {

namespace fs = std::filesystem;

// Files are spread over 16 subfolders, so that a save looks at few of them.
constexpr size_t kFilesInSubfolder = 256;

std::string Hash(const std::string& text) {
  return absl::StrCat(absl::Hex(std::hash<std::string>()(text), absl::kZeroPad16));
}

fs::path FileFor(const fs::path& folder, const std::string& key) {
  const std::string name = Hash(key);
  return folder / name.substr(0, 1) / name;
}

// The whole key rules out a collision of names, and the hash a damaged binary, which some drivers
// crash on.
std::string Contents(const std::string& key, const std::string& binary) {
  return absl::StrCat(key, Hash(binary), binary);
}

void DropOldest(const fs::path& subfolder) {
  std::error_code ignored;
  std::vector<std::pair<fs::file_time_type, fs::path>> files;
  for (const fs::directory_entry& file : fs::directory_iterator(subfolder, ignored)) {
    files.emplace_back(file.last_write_time(ignored), file.path());
  }
  std::ranges::sort(files);
  for (size_t i = 0; i + kFilesInSubfolder < files.size(); ++i)
    fs::remove(files[i].second, ignored);
}

}  // namespace

std::optional<std::string> LoadBinary(const fs::path& folder, const std::string& key) {
  if (folder.empty()) return std::nullopt;
  const fs::path file = FileFor(folder, key);
  std::ostringstream text;
  text << std::ifstream(file, std::ios::binary).rdbuf();
  const std::string contents = std::move(text).str();
  std::string binary = contents.substr(std::min(contents.size(), Contents(key, "").size()));
  if (contents != Contents(key, binary)) return std::nullopt;
  std::error_code ignored;
  fs::last_write_time(file, fs::file_time_type::clock::now(), ignored);
  return binary;
}

void SaveBinary(const fs::path& folder, const std::string& key, const std::string& binary) {
  if (folder.empty()) return;
  const fs::path file = FileFor(folder, key);
  const fs::path draft = absl::StrCat(file.string(), ".", gettid());
  std::error_code ignored;
  fs::create_directories(file.parent_path(), ignored);
  std::ofstream(draft, std::ios::binary) << Contents(key, binary);
  fs::rename(draft, file, ignored);
  DropOldest(file.parent_path());
}

}  // namespace hone::gpu
