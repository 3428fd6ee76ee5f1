#include "db/log_note.h"

#include <fcntl.h>
#include <spdlog/spdlog.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/status.h"
#include "db/connection.h"
#include "db/records.h"

namespace hone::db {
namespace {

// The start of the file has the root of every table, and counters that each writer and each verdict
// advance.
std::string HashOfStart(const std::string& cache) {
  constexpr int kHashedBytes = 1 << 20;
  std::error_code absent;
  const auto connection = Connection::Open(cache, Connection::Mode::kImmutable);
  if (!connection.ok()) return Key().Id();
  const auto bytes = static_cast<int64_t>(std::filesystem::file_size(cache, absent));
  return Key{.kind = (*connection)->FirstBytes(kHashedBytes), .sizes = {bytes}}.Id();
}

}  // namespace

LogNote::LogNote(const std::filesystem::path& cache, Use use) : cache_(cache) {
  const int flags = O_CLOEXEC | (use == Use::kWrite ? O_RDWR | O_CREAT : O_RDONLY);
  // The lock's last holder may have removed the note.
  for (struct stat file = {}; file.st_nlink == 0;) {
    note_ = Descriptor(open((cache_ + "-base").c_str(), flags, 0666));
    const int lock = use == Use::kReadIfIdle ? LOCK_SH | LOCK_NB : LOCK_EX;
    busy_ = TEMP_FAILURE_RETRY(flock(note_.get(), lock)) != 0 && errno == EWOULDBLOCK;
    if (fstat(note_.get(), &file) != 0) return;
  }
}

std::optional<bool> LogNote::Matches() const {
  std::string noted = Key().Id();
  if (pread(note_.get(), noted.data(), noted.size(), 0) != std::ssize(noted)) return std::nullopt;
  return noted == HashOfStart(cache_);
}

void LogNote::Across(absl::FunctionRef<void()> write) const {
  // A crash must leave no note of a file that has changed since.
  if (ftruncate(note_.get(), 0) == 0) fdatasync(note_.get());
  write();
  const std::string hash = access((cache_ + "-wal").c_str(), F_OK) == 0 ? HashOfStart(cache_) : "";
  if (pwrite(note_.get(), hash.data(), hash.size(), 0) <= 0) unlink((cache_ + "-base").c_str());
}

absl::Status LogNote::SetLogAside() const {
  namespace fs = std::filesystem;
  const std::string log = cache_ + "-wal", orphan = cache_ + "-orphan", copy = cache_ + "-copy";
  std::error_code error, absent;
  // A daemon whose file was overwritten in place sees by the new inode that its log has gone.
  if (fs::exists(cache_, absent) &&
      fs::copy_file(cache_, copy, fs::copy_options::overwrite_existing, error)) {
    fsync(Descriptor(open(copy.c_str(), O_RDONLY | O_CLOEXEC)).get());
    fs::rename(copy, cache_, error);
  }
  const bool is_empty = fs::file_size(log, absent) == 0;
  if (!error) is_empty ? void(fs::remove(log, error)) : fs::rename(log, orphan, error);
  if (error) {
    fs::remove(copy, absent);
    return FailedPrecondition("its log ", log,
                              " belongs to another file, and cannot be moved: ", error.message());
  }
  fs::remove(cache_ + "-shm", absent);
  fs::remove(cache_ + "-base", absent);
  if (is_empty) return absl::OkStatus();
  spdlog::warn("the cache {} was deleted or replaced, so its old log is set aside as {}", cache_,
               orphan);
  return absl::OkStatus();
}

}  // namespace hone::db
