#include "server/address_lock.h"

#include <fcntl.h>
#include <netdb.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <cerrno>
#include <cstring>

#include "base/status.h"

namespace hone::server {
namespace {

std::string CannotListen(const v1::Address& address, absl::string_view reason) {
  return absl::StrCat("cannot listen on ", address.ToString(), ": ", reason);
}

absl::Status Failure(const v1::Address& address, int error) {
  return Unavailable(CannotListen(address, error == EADDRINUSE
                                               ? "it is already in use; is another honed running?"
                                               : std::strerror(error)));
}

bool IsLoopback(const addrinfo& found) {
  if (found.ai_family == AF_INET6) {
    return IN6_IS_ADDR_LOOPBACK(&reinterpret_cast<const sockaddr_in6*>(found.ai_addr)->sin6_addr);
  }
  const in_addr_t ip = ntohl(reinterpret_cast<const sockaddr_in*>(found.ai_addr)->sin_addr.s_addr);
  return ip >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
}

// Returns errno, or 0.
int TryToBind(const addrinfo& found) {
  const Descriptor probe(socket(found.ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const int on = 1;
  const bool bound = probe.valid() &&
                     setsockopt(probe.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) == 0 &&
                     bind(probe.get(), found.ai_addr, found.ai_addrlen) == 0;
  return bound ? 0 : errno;
}

// gRPC is content with any one of a name's addresses, and gives no reason when it gets none.
absl::Status CheckPort(const v1::Address& address, absl::string_view danger) {
  const addrinfo hints = {.ai_socktype = SOCK_STREAM};
  addrinfo* first = nullptr;
  if (const int error =
          getaddrinfo(address.host.c_str(), absl::StrCat(address.port).c_str(), &hints, &first)) {
    return InvalidArgument(CannotListen(address, gai_strerror(error)));
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(first, freeaddrinfo);
  int least_error = -1;
  for (const addrinfo* found = first; found != nullptr; found = found->ai_next) {
    if (!danger.empty() && !IsLoopback(*found)) {
      return InvalidArgument(
          CannotListen(address, absl::StrCat("other machines could reach it, and ", danger)));
    }
    const int error = TryToBind(*found);
    if (error == EADDRINUSE) return Failure(address, error);
    if (least_error != 0) least_error = error;
  }
  return least_error == 0 ? absl::OkStatus() : Failure(address, least_error);
}

// gRPC deletes whatever socket is in its way, live or not.
absl::Status CheckSocketFile(const v1::Address& address) {
  struct stat file;
  if (stat(address.path.c_str(), &file) != 0) return absl::OkStatus();
  if (!S_ISSOCK(file.st_mode)) {
    return InvalidArgument(CannotListen(address, "it exists and is not a socket"));
  }
  sockaddr_un name = {.sun_family = AF_UNIX};
  address.path.copy(name.sun_path, sizeof name.sun_path - 1);
  const Descriptor probe(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (connect(probe.get(), reinterpret_cast<const sockaddr*>(&name), sizeof name) == 0) {
    return Failure(address, EADDRINUSE);
  }
  return errno == ECONNREFUSED ? absl::OkStatus() : Failure(address, errno);
}

}  // namespace

absl::StatusOr<std::unique_ptr<AddressLock>> AddressLock::Take(const v1::Address& address,
                                                               absl::string_view danger) {
  std::unique_ptr<AddressLock> address_lock(new AddressLock);
  if (!address.is_unix()) {
    HONE_RETURN_IF_ERROR(CheckPort(address, danger));
    return address_lock;
  }
  // The lock settles which of two daemons that start together gets the socket.
  address_lock->lock_path_ = address.path + ".lock";
  Descriptor lock(
      open(address_lock->lock_path_.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600));
  if (!lock.valid()) return Failure(address, errno);
  struct stat file;
  // With no links, it was the lock of a daemon that was just leaving, and would keep nobody out.
  if (flock(lock.get(), LOCK_EX | LOCK_NB) != 0 || fstat(lock.get(), &file) != 0 ||
      file.st_nlink == 0) {
    return Failure(address, EADDRINUSE);
  }
  address_lock->lock_ = std::move(lock);
  HONE_RETURN_IF_ERROR(CheckSocketFile(address));
  return address_lock;
}

AddressLock::~AddressLock() {
  if (lock_.valid()) unlink(lock_path_.c_str());
}

}  // namespace hone::server
