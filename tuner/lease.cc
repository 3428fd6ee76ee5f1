// The lease is a small file. Locks on its bytes say who serves and who tunes, since the kernel
// drops those when their owner dies. Its mapped contents are two counters.

#include "tuner/lease.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <cerrno>
#include <chrono>
#include <climits>
#include <cstdlib>
#include <string>
#include <thread>
#include <utility>

#include "absl/strings/str_replace.h"
#include "base/status.h"

namespace hone {
namespace {

// A tuner holds kQueue while it waits for kTurn, so one that has just had a turn cannot overtake.
enum LockedByte { kServing, kTurn, kQueue };

struct flock Range(LockedByte byte, short type) {
  return {.l_type = type, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1};
}

// Unlike classic record locks, these belong to the descriptor, so they work between threads too.
bool TryLock(const Descriptor& file, LockedByte byte, short type) {
  struct flock range = Range(byte, type);
  return fcntl(file.get(), F_OFD_SETLK, &range) == 0;
}

absl::Status FileError(const std::filesystem::path& path) {
  return Unavailable("cannot use the hardware lease ", path.string(), ": ",
                     std::generic_category().message(errno), ". HONE_LEASE_DIR names its folder.");
}

absl::StatusOr<Descriptor> OpenFile(const std::filesystem::path& path) {
  Descriptor file(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0660));
  if (!file.valid()) return FileError(path);
  return file;
}

std::string OwnDirectory() { return absl::StrCat("/tmp/hone-leases-", geteuid()); }

// Anyone can make that folder first, and whoever can write in it can stall or crash its users.
absl::Status CheckIsOwn(const std::filesystem::path& directory) {
  struct stat found;
  if (lstat(directory.c_str(), &found) != 0) return FileError(directory);
  if (S_ISDIR(found.st_mode) && found.st_uid == geteuid() && (found.st_mode & 022) == 0) {
    return absl::OkStatus();
  }
  return Unavailable(
      "cannot keep hardware leases in ", directory.string(),
      ": it is not this user's alone. Remove it, or name another folder in HONE_LEASE_DIR.");
}

}  // namespace

std::filesystem::path Lease::DefaultDirectory() {
  const char* named = std::getenv("HONE_LEASE_DIR");
  return named && *named ? named : OwnDirectory();
}

absl::StatusOr<std::unique_ptr<Lease>> Lease::Open(const std::filesystem::path& directory,
                                                   const DeviceInfo& device) {
  if (mkdir(directory.c_str(), 0700) != 0 && errno != EEXIST) return FileError(directory);
  if (directory == OwnDirectory()) HONE_RETURN_IF_ERROR(CheckIsOwn(directory));
  // Each process may number the GPUs differently.
  const std::string gpu = device.location.empty() ? device.id : "gpu-" + device.location;
  const std::filesystem::path path =
      directory / (device.is_gpu ? absl::StrReplaceAll(gpu, {{":", "-"}}) : "host");
  HONE_ASSIGN_OR_RETURN(Descriptor file, OpenFile(path));
  // Whatever its maker's umask: the folder decides who shares the lease.
  fchmod(file.get(), 0660);

  // Reserved now, since a write to a mapped hole on a full disk would raise SIGBUS.
  errno = posix_fallocate(file.get(), 0, sizeof(Counters));
  if (errno != 0) return FileError(path);
  void* word = mmap(nullptr, sizeof(Counters), PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
  if (word == MAP_FAILED) return FileError(path);
  return std::unique_ptr<Lease>(new Lease(path, std::move(file), static_cast<Counters*>(word)));
}

Lease::Lease(std::filesystem::path path, Descriptor file, Counters* counters)
    : path_(std::move(path)), file_(std::move(file)), counters_(counters) {}

Lease::~Lease() { munmap(counters_, sizeof(Counters)); }

Lease::Hold Lease::Serve() {
  const std::lock_guard lock(mutex_);
  if (holds_++ == 0) {
    TryLock(file_, kServing, F_RDLCK);  // nobody ever takes this byte exclusively
    ++counters_->epoch;
    Ring();
  }
  return Hold(this);
}

void Lease::EndServing::operator()(Lease* lease) const {
  const std::lock_guard lock(lease->mutex_);
  if (--lease->holds_ > 0) return;
  TryLock(lease->file_, kServing, F_UNLCK);
  // Tuners poll for the end, so that no thread wakes while the reply is on its way.
  ++lease->counters_->epoch;
}

absl::StatusOr<Descriptor> Lease::TakeTurn(Turn turn, const Cancelled& cancelled) {
  HONE_ASSIGN_OR_RETURN(Descriptor file, OpenFile(path_));
  const auto await = [&](LockedByte byte, short type) {
    while (!TryLock(file, byte, type)) {
      if (errno != EAGAIN && errno != EACCES) return FileError(path_);
      HONE_RETURN_IF_ERROR(Cancellation(cancelled));
      std::this_thread::sleep_for(std::chrono::milliseconds(5));
    }
    return absl::OkStatus();
  };
  HONE_RETURN_IF_ERROR(await(kQueue, F_WRLCK));
  HONE_RETURN_IF_ERROR(await(kTurn, turn == Turn::kShared ? F_RDLCK : F_WRLCK));
  TryLock(file, kQueue, F_UNLCK);
  return file;
}

bool Lease::serving() const {
  struct flock range = Range(kServing, F_WRLCK);
  if (fcntl(file_.get(), F_OFD_GETLK, &range) == 0 && range.l_type != F_UNLCK) return true;
  const std::lock_guard lock(mutex_);
  return holds_ > 0;
}

void Lease::AwaitServing(const std::stop_token& stop) const {
  const uint32_t seen = counters_->bell;
  const std::stop_callback on_stop(stop, [this] { Ring(); });
  if (!serving()) syscall(SYS_futex, &counters_->bell, FUTEX_WAIT, seen, nullptr);
}

void Lease::Ring() const {
  ++counters_->bell;
  syscall(SYS_futex, &counters_->bell, FUTEX_WAKE, INT_MAX);
}

}  // namespace hone
