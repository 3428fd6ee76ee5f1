#include "db/database.h"

#include <spdlog/spdlog.h>
#include <sys/vfs.h>

#include "absl/time/clock.h"
#include "base/status.h"

namespace hone::db {
namespace {

// SQLite's log is indexed in shared memory, which other hosts cannot see.
void WarnIfShared(const std::filesystem::path& file) {
  constexpr std::pair<uint32_t, const char*> kNetworkFileSystems[] = {
      {0x6969, "NFS"},      {0xFF534D42, "SMB"},  {0xFE534D42, "SMB"},   {0x0BD00BD0, "Lustre"},
      {0x47504653, "GPFS"}, {0x00C36400, "Ceph"}, {0x19830326, "BeeGFS"}};
  struct statfs disk;
  if (statfs(file.c_str(), &disk) != 0) return;
  for (const auto& [magic, name] : kNetworkFileSystems) {
    if (static_cast<uint32_t>(disk.f_type) != magic) continue;
    spdlog::warn(
        "the cache {} is on {}, where use from two hosts at once corrupts it; name a file on a "
        "local disk with --cache or HONE_CACHE",
        file.string(), name);
  }
}

// A copy takes a while, and half of one looks corrupt.
void AwaitEndOfWriting(const std::filesystem::path& file) {
  std::error_code absent;
  std::filesystem::file_time_type before;
  for (int round = 0; round < 50; ++round) {
    const auto now = std::filesystem::last_write_time(file, absent);
    if (absent || now == std::exchange(before, now)) return;
    absl::SleepFor(absl::Milliseconds(100));
  }
}

}  // namespace

absl::StatusOr<std::unique_ptr<Database>> Database::Open(const std::filesystem::path& named,
                                                         Access access) {
  std::error_code error;
  std::filesystem::path file = std::filesystem::absolute(named, error);
  if (!error) file = std::filesystem::weakly_canonical(file, error);
  if (error)
    return FailedPrecondition("cannot use the cache ", named.string(), ": ", error.message());
  HONE_ASSIGN_OR_RETURN(auto open, CacheFile::Open(file, access));
  if (access == Access::kReadWrite) WarnIfShared(file);
  return std::unique_ptr<Database>(new Database(file, access, std::move(open)));
}

absl::StatusOr<std::shared_ptr<CacheFile>> Database::Current() {
  const std::lock_guard lock(mutex_);
  if (current_.ok() ? !(*current_)->Replaced() : absl::Now() < retry_at_) return current_;
  if (current_.ok()) (*current_)->Rescue();
  current_ = nullptr;
  AwaitEndOfWriting(file_);
  current_ = CacheFile::Open(file_, access_);
  retry_at_ = absl::Now() + absl::Seconds(1);
  ++replacements_;
  if (current_.ok()) spdlog::info("the cache {} has changed, and is opened again", file_.string());
  return current_;
}

absl::Status Database::Run(std::optional<absl::Duration> write_patience, CacheFile::Body body) {
  HONE_ASSIGN_OR_RETURN(const std::shared_ptr<CacheFile> file, Current());
  absl::Status status = write_patience ? file->Write(body, *write_patience) : file->Read(body);
  if (!(write_patience || file->frozen()) || !file->Replaced()) return status;
  return PassingFault(
      Aborted("the cache ", file_.string(), " was replaced or changed just then; try again"));
}

}  // namespace hone::db
