// A temporary folder and status assertions, for tests that use a cache file.

#ifndef HONE_TESTS_DB_SCRATCH_H_
#define HONE_TESTS_DB_SCRATCH_H_

#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <stdexcept>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/match.h"

namespace hone {

using enum absl::StatusCode;

class ScratchFolder {
 public:
  ScratchFolder() : path_(testing::TempDir() + "hone-XXXXXX") { mkdtemp(path_.data()); }
  ScratchFolder(const ScratchFolder&) = delete;
  ~ScratchFolder() { std::filesystem::remove_all(path_); }

  std::string operator/(const std::string& name) const { return path_ + "/" + name; }

 private:
  std::string path_;
};

inline std::string FileText(const std::string& path) {
  return (std::ostringstream() << std::ifstream(path, std::ios::binary).rdbuf()).str();
}

// An error ends the test, with its message.
inline void Must(const absl::Status& status) {
  if (!status.ok()) throw std::runtime_error(status.ToString());
}
template <typename T>
T Must(absl::StatusOr<T> result) {
  Must(result.status());
  return *std::move(result);
}

inline testing::AssertionResult Fails(const absl::Status& status, absl::StatusCode code,
                                      absl::string_view words) {
  if (status.code() == code && absl::StrContains(status.message(), words)) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << status << " is not " << code << " with '" << words << "'";
}
template <typename T>
testing::AssertionResult Fails(const absl::StatusOr<T>& result, absl::StatusCode code,
                               absl::string_view words) {
  return Fails(result.status(), code, words);
}

}  // namespace hone

#endif  // HONE_TESTS_DB_SCRATCH_H_
