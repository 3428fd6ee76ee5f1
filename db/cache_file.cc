#include "db/cache_file.h"

#include <sqlite3.h>
#include <sys/stat.h>
#include <unistd.h>

#include "absl/strings/strip.h"
#include "absl/time/clock.h"
#include "base/status.h"
#include "db/log_note.h"
#include "db/schema.h"
#include "db/shape_index.h"

namespace hone::db {
namespace {

namespace fs = std::filesystem;
using Mode = Connection::Mode;

constexpr uintmax_t kSmallestPage = 512;
constexpr int kPagesBeforeCheckpoint = 1000;  // SQLite's own default
constexpr size_t kIdleReaders = 4;

bool HasLog(const fs::path& file) { return access((file.string() + "-wal").c_str(), F_OK) == 0; }

// Reading a file in WAL mode means creating files beside it. Where that cannot be done and no
// log exists, nobody is writing yet, so the file can be read as it lies until somebody does.
Mode ReadMode(const fs::path& file) {
  const bool frozen = access(file.parent_path().c_str(), W_OK) != 0 && !HasLog(file);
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

absl::Status PartFromForeignLog(const fs::path& file, Access access) {
  const LogNote note(file, LogNote::Use::kRead);
  if (!HasLog(file) || note.Matches().value_or(true)) return absl::OkStatus();
  if (std::error_code absent;
      access == Access::kReadOnly && fs::file_size(file.string() + "-wal", absent) == 0) {
    return absl::OkStatus();
  }
  // Nothing is moved for the sake of a file that will be refused.
  HONE_RETURN_IF_ERROR(Inspect(file, Mode::kImmutable).status());
  if (access == Access::kReadWrite) return note.SetLogAside();
  return FailedPrecondition("it has replaced another file, whose log is still beside it; remove ",
                            file.string(), "-wal");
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
  HONE_ASSIGN_OR_RETURN(auto writer, Connection::Open(file, Mode::kReadWrite));
  HONE_RETURN_IF_ERROR(EnterWalMode(*writer));
  HONE_RETURN_IF_ERROR(writer->Script(
      "PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON; PRAGMA journal_size_limit = 16777216"));
  if (version < std::ssize(AllMigrations()))
    HONE_RETURN_IF_ERROR(Migrate(*writer, AllMigrations()));
  return writer;
}

}  // namespace

absl::StatusOr<std::unique_ptr<CacheFile>> CacheFile::Open(const fs::path& file, Access access) {
  HONE_RETURN_IF_ERROR(Refusal(file, PartFromForeignLog(file, access)));
  std::unique_ptr<CacheFile> self(
      new CacheFile(file, access == Access::kReadOnly ? ReadMode(file) : Mode::kReadOnly));
  self->seen_ = self->StateOf("");
  const absl::StatusOr<int64_t> version = Inspect(file, self->read_mode_);
  if (!version.ok()) return Refusal(file, version.status());
  self->version_ = *version;

  if (access == Access::kReadWrite) {
    if (std::error_code error; !fs::create_directories(file.parent_path(), error) && error) {
      return FailedPrecondition("cannot create the folder of the cache ", file.string(), ": ",
                                error.message(), ". --cache or HONE_CACHE names another file");
    }
    absl::StatusOr<std::unique_ptr<Connection>> writer;
    LogNote(file, LogNote::Use::kWrite).Across([&] {
      writer = OpenWriter(file, *version);
      self->seen_ = self->StateOf("");
    });
    HONE_ASSIGN_OR_RETURN(self->writer_, std::move(writer));
    self->version_ = std::ssize(AllMigrations());
    self->note_.Renew();
    sqlite3_wal_hook(self->writer_->handle(), AfterCommit, self.get());
  } else if (*version == 0) {
    return FailedPrecondition("cannot use the cache ", file.string(),
                              " read-only: it does not exist, or is empty");
  }
  if (!self->frozen()) self->log_inode_ = self->StateOf("-wal").inode;
  return self;
}

CacheFile::~CacheFile() {
  // They close before the writer, which can then fold the log into the file.
  idle_readers_.clear();
  if (!writer_) return;
  if (damaged_ || Replaced()) {
    Rescue();
    sqlite3_db_config(writer_->handle(), SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, nullptr);
  } else {
    ChangeFile([&] { writer_ = nullptr; });
  }
}

CacheFile::State CacheFile::StateOf(const char* suffix) const {
  struct stat found;
  if (stat((file_.string() + suffix).c_str(), &found) != 0) return {};
  return {found.st_ino, found.st_size, absl::TimeFromTimespec(found.st_mtim)};
}

bool CacheFile::Replaced() {
  const std::lock_guard lock(state_mutex_);
  const State now = StateOf("");
  const bool same_log = StateOf("-wal").inode == log_inode_;
  if (replaced_ || (now == seen_ && same_log)) return replaced_;
  bool by_hone = now.inode == seen_.inode && same_log && !frozen();
  if (by_hone) {
    const LogNote note(file_, LogNote::Use::kReadIfIdle);
    if (note.busy()) return false;
    by_hone = note.Matches().value_or(writer_ != nullptr);
  }
  if (by_hone) seen_ = now;
  return replaced_ = !by_hone;
}

void CacheFile::Rescue() {
  const std::lock_guard lock(writer_mutex_);
  if (!writer_ || damaged_ || std::exchange(rescued_, true)) return;
  const auto save = [&](int mode) {
    sqlite3_wal_checkpoint_v2(writer_->handle(), nullptr, mode, nullptr, nullptr);
  };
  // The connection reaches both files under any name, or none.
  if (const State now = StateOf(""); now.inode != seen_.inode) {
    save(SQLITE_CHECKPOINT_PASSIVE);
  } else if (StateOf("-wal").bytes == 0 &&
             (now == seen_ || LogNote(file_, LogNote::Use::kRead).Matches().value_or(false))) {
    ChangeFile([&] { save(SQLITE_CHECKPOINT_TRUNCATE); });
  }
}

void CacheFile::ChangeFile(absl::FunctionRef<void()> write) const {
  LogNote(file_, LogNote::Use::kWrite).Across([&] { note_.Across(write); });
}

// Commits go to the log, so the file itself changes only here and when the writer closes.
int CacheFile::AfterCommit(void* self, sqlite3* handle, const char* name, int log_pages) {
  if (log_pages < kPagesBeforeCheckpoint) return SQLITE_OK;
  auto& file = *static_cast<CacheFile*>(self);
  if (!file.Replaced()) file.ChangeFile([&] { sqlite3_wal_checkpoint(handle, name); });
  return SQLITE_OK;
}

absl::Status CacheFile::NoteDamage(absl::Status status) {
  if (absl::IsDataLoss(status) && !damaged_.exchange(true)) note_.Break();
  return status;
}

absl::StatusOr<std::unique_ptr<Connection>> CacheFile::TakeReader() {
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
  HONE_RETURN_IF_ERROR(ViewAsMigrated(*reader, version_));
  return reader;
}

absl::Status CacheFile::Write(Body body, absl::Duration patience) {
  if (!writer_) return FailedPrecondition("the cache ", file_.string(), " is open read-only");
  if (damaged_) {
    return DataLoss("cannot save to the cache ", file_.string(),
                    ": it is corrupt, so it is left as it is");
  }
  const std::unique_lock lock(writer_mutex_, absl::ToChronoTime(absl::Now() + patience));
  if (!lock) return PassingFault(Aborted("the cache ", file_.string(), " is busy"));
  sqlite3_busy_timeout(writer_->handle(), static_cast<int>(absl::ToInt64Milliseconds(patience)));
  const auto save = [&](Connection& connection) -> absl::Status {
    HONE_ASSIGN_OR_RETURN(const auto version, connection.Int("PRAGMA user_version"));
    if (version > std::ssize(AllMigrations())) {
      return FailedPrecondition("cannot save to the cache ", file_.string(),
                                ": a newer hone has migrated it");
    }
    if (!has_written_)
      HONE_RETURN_IF_ERROR(connection.Script("UPDATE generation SET writers = writers + 1"));
    return body(connection);
  };
  HONE_RETURN_IF_ERROR(NoteDamage(writer_->Transaction(Connection::Lock::kWrite, save)));
  // A copy from before this log began must not pass for the file that the log belongs to.
  if (!std::exchange(has_written_, true) && !Replaced())
    ChangeFile([&] { sqlite3_wal_checkpoint(writer_->handle(), nullptr); });
  return absl::OkStatus();
}

absl::Status CacheFile::Read(Body body) {
  HONE_ASSIGN_OR_RETURN(auto reader, TakeReader());
  absl::Status status = NoteDamage(reader->Transaction(Connection::Lock::kRead, body));
  const std::lock_guard lock(readers_mutex_);
  if (idle_readers_.size() < kIdleReaders) idle_readers_.push_back(std::move(reader));
  return status;
}

}  // namespace hone::db
