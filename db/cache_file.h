// The connections to one cache file, for as long as that file has the cache's name.

#ifndef HONE_DB_CACHE_FILE_H_
#define HONE_DB_CACHE_FILE_H_

#include <atomic>
#include <filesystem>
#include <memory>
#include <mutex>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "db/connection.h"
#include "db/integrity_note.h"
#include "db/store.h"

namespace hone::db {

// Safe from any thread.
class CacheFile {
 public:
  using Body = absl::FunctionRef<absl::Status(Connection&)>;

  // As Store::Open. `file` is absolute.
  static absl::StatusOr<std::unique_ptr<CacheFile>> Open(const std::filesystem::path& file,
                                                         Access access);
  ~CacheFile();

  // Each runs `body` in one transaction. Once either has met damage, every write is refused.
  absl::Status Read(Body body);
  absl::Status Write(Body body, absl::Duration patience);

  // Whether something has deleted or overwritten the file, which makes these connections useless.
  // Usually costs a system call or two.
  bool Replaced();

  // Once it is Replaced: if only the file's name or its log has gone, saves the log into the file.
  void Rescue();

  // Whether it is read without locks, so that a read holds only if it is not Replaced afterwards.
  bool frozen() const { return read_mode_ == Connection::Mode::kImmutable; }

 private:
  struct State {
    bool operator==(const State&) const = default;

    uint64_t inode = 0;  // 0 if it is missing
    int64_t bytes = 0;
    absl::Time modified;
  };

  CacheFile(std::filesystem::path file, Connection::Mode read_mode)
      : file_(std::move(file)), read_mode_(read_mode) {}

  State StateOf(const char* suffix) const;
  absl::StatusOr<std::unique_ptr<Connection>> TakeReader();
  absl::Status NoteDamage(absl::Status status);
  void ChangeFile(absl::FunctionRef<void()> write) const;
  static int AfterCommit(void* self, sqlite3* handle, const char* name, int log_pages);

  const std::filesystem::path file_;
  const Connection::Mode read_mode_;
  const IntegrityNote note_{file_};
  int64_t version_ = 0;
  std::atomic<bool> damaged_ = false;

  std::mutex state_mutex_;
  State seen_;
  uint64_t log_inode_ = 0;
  bool replaced_ = false;

  std::timed_mutex writer_mutex_;
  std::unique_ptr<Connection> writer_;  // null if read-only
  bool has_written_ = false;
  bool rescued_ = false;

  std::mutex readers_mutex_;
  std::vector<std::unique_ptr<Connection>> idle_readers_;
};

}  // namespace hone::db

#endif  // HONE_DB_CACHE_FILE_H_
