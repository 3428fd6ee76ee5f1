// A folder for one test's files.

#ifndef HONE_TESTS_CLIENT_SCRATCH_H_
#define HONE_TESTS_CLIENT_SCRATCH_H_

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <string>

namespace hone::testing {

// Its path is short enough for a Unix socket.
class Scratch {
 public:
  Scratch() {
    if (mkdtemp(folder_.data()) == nullptr) std::abort();
  }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() {
    std::error_code ignored;
    std::filesystem::remove_all(folder_, ignored);
  }

  const std::string& folder() const { return folder_; }
  std::string Path(const std::string& name) const { return folder_ + "/" + name; }
  bool Has(const std::string& name) const { return std::filesystem::exists(Path(name)); }

  // Returns the path.
  std::string Write(const std::string& name, const std::string& content) const {
    std::ofstream(Path(name), std::ios::binary) << content;
    return Path(name);
  }

  std::string Read(const std::string& name) const {
    std::ostringstream content;
    content << std::ifstream(Path(name), std::ios::binary).rdbuf();
    return content.str();
  }

 private:
  std::string folder_ = "/tmp/hone-test-XXXXXX";
};

}  // namespace hone::testing

#endif  // HONE_TESTS_CLIENT_SCRATCH_H_
