// A cache file, open for many threads.

#ifndef HONE_DB_DATABASE_H_
#define HONE_DB_DATABASE_H_

#include <atomic>
#include <filesystem>
#include <memory>
#include <mutex>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "db/connection.h"
#include "db/integrity_note.h"
#include "db/store.h"

namespace hone::db {

class Database {
 public:
  // As Store::Open.
  static absl::StatusOr<std::unique_ptr<Database>> Open(const std::filesystem::path& file,
                                                        Access access);
  ~Database();

  // Holds only locks. Links are resolved, so that every process names it alike.
  std::string lock_file() const { return file_.string() + "-jobs"; }

  // Each runs `body`, which takes a Connection& and returns a Status or a StatusOr, in one
  // transaction. A read sees one moment of the file, and waits for nothing. Once either has met
  // damage, every write is refused.
  template <typename Body>
  auto Read(Body body) {
    return Transact(Connection::Lock::kRead, body);
  }
  template <typename Body>
  auto Write(Body body) {
    return Transact(Connection::Lock::kWrite, body);
  }

 private:
  Database(std::filesystem::path file, Connection::Mode read_mode)
      : file_(std::move(file)), read_mode_(read_mode) {}

  template <typename Body, typename Result = std::invoke_result_t<Body, Connection&>>
  Result Transact(Connection::Lock lock, Body& body) {
    if constexpr (std::is_same_v<Result, absl::Status>) {
      return Run(lock, body);
    } else {
      Result result;
      HONE_RETURN_IF_ERROR(Run(lock, [&](Connection& connection) {
        result = body(connection);
        return result.status();
      }));
      return result;
    }
  }

  absl::Status Run(Connection::Lock lock, absl::FunctionRef<absl::Status(Connection&)> body);
  absl::StatusOr<std::unique_ptr<Connection>> TakeReader();
  absl::Status NoteDamage(absl::Status status);
  static int AfterCommit(void* database, sqlite3* handle, const char* name, int log_pages);

  const std::filesystem::path file_;
  const Connection::Mode read_mode_;
  const IntegrityNote note_{file_};
  std::atomic<bool> damaged_ = false;

  std::mutex writer_mutex_;
  std::unique_ptr<Connection> writer_;  // null if read-only

  std::mutex readers_mutex_;
  std::vector<std::unique_ptr<Connection>> idle_readers_;
};

}  // namespace hone::db

#endif  // HONE_DB_DATABASE_H_
