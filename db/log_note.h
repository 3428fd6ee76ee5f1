// Ties SQLite's write-ahead log to the file that it was written for. SQLite itself would apply a
// log to any file of the right name, such as a backup that was copied into place after a crash.

#ifndef HONE_DB_LOG_NOTE_H_
#define HONE_DB_LOG_NOTE_H_

#include <filesystem>
#include <optional>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "base/descriptor.h"

namespace hone::db {

// A note beside the cache, with a hash of the file as hone last left it. Copying a whole folder
// keeps it true. An object holds the note's lock, against other threads and processes.
class LogNote {
 public:
  enum class Use { kRead, kReadIfIdle, kWrite };
  LogNote(const std::filesystem::path& cache, Use use);

  // With kReadIfIdle: another object has the lock, so this one is of no use.
  bool busy() const { return busy_; }

  // Whether the file is the one that was noted. Nothing if there is no note.
  std::optional<bool> Matches() const;

  // Runs `write`, which may change the file or remove its log, and notes the result.
  void Across(absl::FunctionRef<void()> write) const;

  // Parts the file from the log, which is kept under another name, and from whoever has it open.
  absl::Status SetLogAside() const;

 private:
  const std::string cache_;
  Descriptor note_;
  bool busy_ = false;
};

}  // namespace hone::db

#endif  // HONE_DB_LOG_NOTE_H_
