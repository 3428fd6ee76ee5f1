#include "db/database.h"

#include <sqlite3.h>
#include <unistd.h>

#include "absl/strings/strip.h"
#include "absl/time/clock.h"
#include "base/status.h"
#include "db/schema.h"
#include "db/shape_index.h"

namespace hone::db {
namespace {

namespace fs = std::filesystem;
using Mode = Connection::Mode;

constexpr uintmax_t kSmallestPage = 512;
constexpr int kPagesBeforeCheckpoint = 1000;  // SQLite's own default
constexpr size_t kIdleReaders = 4;

// Reading a file in WAL mode means creating files beside it. Where that cannot be done and no
// log exists, nobody is writing, so the file can be read as it lies.
Mode ReadMode(const fs::path& file) {
  const bool frozen = access(file.parent_path().c_str(), W_OK) != 0 &&
                      access((file.string() + "-wal").c_str(), F_OK) != 0;
  return frozen ? Mode::kImmutable : Mode::kReadOnly;
}

// Returns the schema version, through a connection that cannot change the file.
absl::StatusOr<int64_t> Inspect(const fs::path& file, Mode mode) {
  std::error_code error;
  const uintmax_t bytes = fs::file_size(file, error);
  if (error == std::errc::no_such_file_or_directory || bytes == 0) return 0;
  if (error) return FailedPrecondition(error.message());
  // SQLite would take a file of one byte for an empty one.
  if (bytes < kSmallestPage) return DataLoss("file is not a database");

  HONE_ASSIGN_OR_RETURN(const auto connection, Connection::Open(file, mode));
  HONE_ASSIGN_OR_RETURN(const int64_t version, SchemaVersion(*connection, AllMigrations()));
  if (IntegrityNote(file).Intact()) return version;
  HONE_ASSIGN_OR_RETURN(const auto faults, connection->All("PRAGMA quick_check(1)", {},
                                                           [](Row& row) { return row.Text(); }));
  if (faults.at(0) != "ok") return DataLoss(faults[0]);
  return version;
}

absl::Status Refusal(const fs::path& file, const absl::Status& why) {
  if (!absl::IsDataLoss(why) && !absl::IsFailedPrecondition(why)) return why;
  const absl::string_view detail =
      absl::StripPrefix(why.message(), absl::StrCat("the cache ", file.string(), ": "));
  const std::string reason = absl::IsDataLoss(why)
                                 ? absl::StrCat("it is corrupt, or not a hone cache (", detail, ")")
                                 : std::string(detail);
  return FailedPrecondition("cannot use the cache ", file.string(), ": ", reason,
                            ". It is left as it was");
}

absl::Status EnterWalMode(Connection& connection) {
  HONE_ASSIGN_OR_RETURN(const auto pages, connection.Int("PRAGMA page_count"));
  // A kill while the first page is written must leave no journal file, which Inspect cannot undo.
  const char* script = pages == 0 ? "PRAGMA journal_mode = MEMORY; PRAGMA journal_mode = WAL"
                                  : "PRAGMA journal_mode = WAL";
  // The change ignores the busy timeout when two processes create the file at once.
  absl::Status status;
  for (int attempt = 0; attempt < 500; ++attempt) {
    status = connection.Script(script);
    if (!absl::IsAborted(status)) break;
    script = "PRAGMA journal_mode = WAL";
    absl::SleepFor(absl::Milliseconds(10));
  }
  return status;
}

absl::StatusOr<std::unique_ptr<Connection>> OpenWriter(const fs::path& file, int64_t version) {
  std::error_code error;
  fs::create_directories(file.parent_path(), error);
  if (error) {
    return FailedPrecondition("cannot create the folder of the cache ", file.string(), ": ",
                              error.message());
  }
  HONE_ASSIGN_OR_RETURN(auto writer, Connection::Open(file, Mode::kReadWrite));
  HONE_RETURN_IF_ERROR(EnterWalMode(*writer));
  HONE_RETURN_IF_ERROR(writer->Script(
      "PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON; PRAGMA journal_size_limit = 16777216"));
  if (version < std::ssize(AllMigrations()))
    HONE_RETURN_IF_ERROR(Migrate(*writer, AllMigrations()));
  return writer;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Database>> Database::Open(const fs::path& named, Access access) {
  std::error_code error;
  fs::path file = fs::absolute(named, error);
  if (!error) file = fs::weakly_canonical(file, error);
  if (error) return Refusal(named, FailedPrecondition(error.message()));

  const Mode read_mode = access == Access::kReadOnly ? ReadMode(file) : Mode::kReadOnly;
  const absl::StatusOr<int64_t> version = Inspect(file, read_mode);
  if (!version.ok()) return Refusal(file, version.status());

  std::unique_ptr<Database> database(new Database(file, read_mode));
  if (access == Access::kReadWrite) {
    HONE_ASSIGN_OR_RETURN(database->writer_, OpenWriter(file, *version));
    database->note_.Renew();
    sqlite3_wal_hook(database->writer_->handle(), AfterCommit, database.get());
  } else if (*version < std::ssize(AllMigrations())) {
    return FailedPrecondition(
        "cannot use the cache ", file.string(), " read-only: ",
        *version == 0 ? "it does not exist, or is empty"
                      : "an older hone wrote it; open it for writing once, to migrate it");
  }
  return database;
}

Database::~Database() {
  // They close before the writer, which can then fold the log into the file.
  idle_readers_.clear();
  if (!writer_) return;
  if (damaged_) {
    sqlite3_db_config(writer_->handle(), SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, nullptr);
  } else {
    note_.Across([&] { writer_ = nullptr; });
  }
}

// Commits go to the log, so the file itself changes only here and when the writer closes.
int Database::AfterCommit(void* database, sqlite3* handle, const char* name, int log_pages) {
  if (log_pages < kPagesBeforeCheckpoint) return SQLITE_OK;
  static_cast<Database*>(database)->note_.Across([&] { sqlite3_wal_checkpoint(handle, name); });
  return SQLITE_OK;
}

absl::Status Database::NoteDamage(absl::Status status) {
  if (absl::IsDataLoss(status) && !damaged_.exchange(true)) note_.Break();
  return status;
}

absl::StatusOr<std::unique_ptr<Connection>> Database::TakeReader() {
  {
    const std::lock_guard lock(readers_mutex_);
    if (!idle_readers_.empty()) {
      std::unique_ptr<Connection> reader = std::move(idle_readers_.back());
      idle_readers_.pop_back();
      return reader;
    }
  }
  HONE_ASSIGN_OR_RETURN(auto reader, Connection::Open(file_, read_mode_));
  EnableNearestShapes(*reader);
  return reader;
}

absl::Status Database::Run(Connection::Lock kind,
                           absl::FunctionRef<absl::Status(Connection&)> body) {
  if (kind == Connection::Lock::kWrite) {
    if (!writer_) return FailedPrecondition("the cache ", file_.string(), " is open read-only");
    if (damaged_) {
      return DataLoss("cannot save to the cache ", file_.string(),
                      ": it is corrupt, so it is left as it is");
    }
    const std::lock_guard lock(writer_mutex_);
    return NoteDamage(writer_->Transaction(kind, [&](Connection& connection) -> absl::Status {
      HONE_ASSIGN_OR_RETURN(const auto version, connection.Int("PRAGMA user_version"));
      if (version <= std::ssize(AllMigrations())) return body(connection);
      return FailedPrecondition("cannot save to the cache ", file_.string(),
                                ": a newer hone has migrated it");
    }));
  }
  HONE_ASSIGN_OR_RETURN(auto reader, TakeReader());
  absl::Status status = NoteDamage(reader->Transaction(kind, body));
  const std::lock_guard lock(readers_mutex_);
  if (idle_readers_.size() < kIdleReaders) idle_readers_.push_back(std::move(reader));
  return status;
}

}  // namespace hone::db
