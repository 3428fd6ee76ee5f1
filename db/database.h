// The file that has the cache's name, whichever that is now, open for many threads.

#ifndef HONE_DB_DATABASE_H_
#define HONE_DB_DATABASE_H_

#include <atomic>
#include <filesystem>
#include <memory>
#include <mutex>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "db/cache_file.h"
#include "db/connection.h"
#include "db/store.h"

namespace hone::db {

class Database {
 public:
  // As Store::Open.
  static absl::StatusOr<std::unique_ptr<Database>> Open(const std::filesystem::path& file,
                                                        Access access);

  // Holds only locks. Links are resolved, so that every process names it alike.
  std::string lock_file() const { return file_.string() + "-jobs"; }

  // Each runs `body`, which takes a Connection& and returns a Status or a StatusOr, in one
  // transaction. A read sees one moment of the file, and waits for nothing. A write waits for other
  // writers until `patience` runs out. If the file was deleted or replaced, they use the new one.
  template <typename Body>
  auto Read(Body body) {
    return Transact(std::nullopt, body);
  }
  template <typename Body>
  auto Write(Body body, absl::Duration patience = kPatience) {
    return Transact(patience, body);
  }

  // How many times the file has been replaced.
  int64_t replacements() const { return replacements_; }

 private:
  Database(std::filesystem::path file, Access access, std::unique_ptr<CacheFile> open)
      : file_(std::move(file)), access_(access), current_(std::move(open)) {}

  template <typename Body, typename Result = std::invoke_result_t<Body, Connection&>>
  Result Transact(std::optional<absl::Duration> write_patience, Body& body) {
    if constexpr (std::is_same_v<Result, absl::Status>) {
      return Run(write_patience, body);
    } else {
      Result result;
      HONE_RETURN_IF_ERROR(Run(write_patience, [&](Connection& connection) {
        result = body(connection);
        return result.status();
      }));
      return result;
    }
  }

  absl::Status Run(std::optional<absl::Duration> write_patience, CacheFile::Body body);
  absl::StatusOr<std::shared_ptr<CacheFile>> Current();

  const std::filesystem::path file_;
  const Access access_;
  std::atomic<int64_t> replacements_ = 0;

  std::mutex mutex_;
  absl::StatusOr<std::shared_ptr<CacheFile>> current_;  // or why the replacement was refused
  absl::Time retry_at_;
};

}  // namespace hone::db

#endif  // HONE_DB_DATABASE_H_
