#include "server/address_lock.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <cerrno>

#include "base/status.h"
#include "server/listener.h"

namespace hone::server {
namespace {

// Listen deletes whatever socket is in its way, live or not.
absl::Status CheckSocketFile(const v1::Address& address) {
  struct stat file;
  if (stat(address.path.c_str(), &file) != 0) return absl::OkStatus();
  if (!S_ISSOCK(file.st_mode)) {
    return InvalidArgument("cannot listen on ", address.ToString(),
                           ": it exists and is not a socket");
  }
  sockaddr_un name = {.sun_family = AF_UNIX};
  address.path.copy(name.sun_path, sizeof name.sun_path - 1);
  const Descriptor probe(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (connect(probe.get(), reinterpret_cast<const sockaddr*>(&name), sizeof name) == 0) {
    return CannotListen(address, EADDRINUSE);
  }
  return errno == ECONNREFUSED ? absl::OkStatus() : CannotListen(address, errno);
}

}  // namespace

absl::StatusOr<std::unique_ptr<AddressLock>> AddressLock::Take(const v1::Address& address,
                                                               absl::string_view danger) {
  std::unique_ptr<AddressLock> address_lock(new AddressLock);
  if (!address.is_unix()) {
    v1::Address tried = address;
    HONE_RETURN_IF_ERROR(Listen(tried, danger).status());
    return address_lock;
  }
  // The lock settles which of two daemons that start together gets the socket.
  address_lock->lock_path_ = address.path + ".lock";
  Descriptor lock(
      open(address_lock->lock_path_.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600));
  if (!lock.valid()) return CannotListen(address, errno);
  struct stat file;
  // With no links, it was the lock of a daemon that was just leaving, and would keep nobody out.
  if (flock(lock.get(), LOCK_EX | LOCK_NB) != 0 || fstat(lock.get(), &file) != 0 ||
      file.st_nlink == 0) {
    return CannotListen(address, EADDRINUSE);
  }
  address_lock->lock_ = std::move(lock);
  HONE_RETURN_IF_ERROR(CheckSocketFile(address));
  return address_lock;
}

AddressLock::~AddressLock() {
  if (lock_.valid()) unlink(lock_path_.c_str());
}

}  // namespace hone::server
