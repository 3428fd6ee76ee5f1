// Spares a large cache the check at start-up, for as long as hone alone has written to it.

#ifndef HONE_DB_INTEGRITY_NOTE_H_
#define HONE_DB_INTEGRITY_NOTE_H_

#include <cstdint>
#include <filesystem>

#include "absl/functional/function_ref.h"

namespace hone::db {

// A note beside the cache of the file's identity, size and time of last change. Copying, restoring
// or writing to the file breaks it. Losing it, to a full disk or a race, costs only another check.
class IntegrityNote {
 public:
  // A file up to this size is checked at every start, and has no note.
  static constexpr int64_t kSmallBytes = 32 << 20;

  explicit IntegrityNote(std::filesystem::path cache) : cache_(std::move(cache)) {}

  bool Intact() const;

  // For a file that is known to be sound.
  void Renew() const;
  void Break() const;

  // Runs a write of hone's own to a file that was checked when it was opened. The note follows,
  // unless something else has broken it since.
  void Across(absl::FunctionRef<void()> write) const;

 private:
  std::filesystem::path Note() const { return cache_.string() + "-checked"; }

  const std::filesystem::path cache_;
};

}  // namespace hone::db

#endif  // HONE_DB_INTEGRITY_NOTE_H_
