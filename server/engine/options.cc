#include "server/engine/options.h"

#include <cstdlib>
#include <filesystem>

namespace hone {

void UseUserFolder(EngineOptions& options) {
  const auto variable = [](const char* name) {
    const char* value = std::getenv(name);
    return std::filesystem::path(value ? value : "");
  };
  std::filesystem::path base = variable("XDG_CACHE_HOME");
  if (!base.is_absolute()) {
    if (variable("HOME").empty()) return;
    base = variable("HOME") / ".cache";
  }
  options.tuner.device.program_cache = base / "hone/programs";
  if (options.cache_file.empty()) options.cache_file = base / "hone/cache.db";
}

}  // namespace hone
