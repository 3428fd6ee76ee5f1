#include "db/integrity_note.h"

#include <sys/stat.h>

#include <fstream>
#include <string>

#include "absl/strings/str_cat.h"

namespace hone::db {
namespace {

// Empty for a small file. Unlike the time of modification, no program can set this time back.
std::string Fingerprint(const std::filesystem::path& cache) {
  struct stat file;
  if (stat(cache.c_str(), &file) != 0 || file.st_size <= IntegrityNote::kSmallBytes) return "";
  return absl::StrCat(file.st_ino, " ", file.st_size, " ", file.st_ctim.tv_sec, " ",
                      file.st_ctim.tv_nsec);
}

}  // namespace

bool IntegrityNote::Intact() const {
  std::string noted;
  std::ifstream note(Note());
  return std::getline(note, noted) && !noted.empty() && noted == Fingerprint(cache_);
}

void IntegrityNote::Renew() const {
  const std::string fingerprint = Fingerprint(cache_);
  if (!fingerprint.empty() && !Intact()) std::ofstream(Note()) << fingerprint << "\n";
}

void IntegrityNote::Break() const {
  std::error_code absent;
  std::filesystem::remove(Note(), absent);
}

void IntegrityNote::Across(absl::FunctionRef<void()> write) const {
  const bool sound = Fingerprint(cache_).empty() || Intact();
  write();
  if (sound) Renew();
}

}  // namespace hone::db
