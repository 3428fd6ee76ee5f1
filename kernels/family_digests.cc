#include "absl/strings/match.h"
#include "kernels/core/family.h"

namespace hone {

Family::Family(std::string name, Backend backend, absl::string_view file)
    : name_(std::move(name)), backend_(backend) {
  static constexpr std::pair<const char*, const char*> kDigests[] = {
#include "digests.inc"
  };
  for (const auto& [path, digest] : kDigests) {
    if (absl::EndsWith(file, path)) digest_ = digest;
  }
}

}  // namespace hone
