#include "server/listener.h"

#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <filesystem>
#include <memory>
#include <set>

#include "absl/time/clock.h"
#include "base/status.h"
#include "spdlog/spdlog.h"

namespace hone::server {
namespace {

constexpr int kSocketType = SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK;

bool IsLoopback(const addrinfo& found) {
  if (found.ai_family == AF_INET6) {
    return IN6_IS_ADDR_LOOPBACK(&reinterpret_cast<const sockaddr_in6*>(found.ai_addr)->sin6_addr);
  }
  const in_addr_t ip = ntohl(reinterpret_cast<const sockaddr_in*>(found.ai_addr)->sin_addr.s_addr);
  return ip >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
}

// Returns errno, or 0. Connections inherit the options.
int ListenOnPort(const addrinfo& found, int& port, std::vector<Descriptor>& sockets) {
  constexpr int kUnacknowledgedMilliseconds = 20'000;
  Descriptor listening(socket(found.ai_family, kSocketType, 0));
  if (!listening.valid()) return errno;
  const auto set = [&](int level, int option, int value) {
    setsockopt(listening.get(), level, option, &value, sizeof value);
  };
  set(SOL_SOCKET, SO_REUSEADDR, 1);
  set(IPPROTO_TCP, TCP_NODELAY, 1);
  set(IPPROTO_TCP, TCP_USER_TIMEOUT, kUnacknowledgedMilliseconds);
  if (found.ai_family == AF_INET6) set(IPPROTO_IPV6, IPV6_V6ONLY, 1);
  // Both families keep the port in the same place.
  in_port_t& named = reinterpret_cast<sockaddr_in*>(found.ai_addr)->sin_port;
  named = htons(port);
  socklen_t size = found.ai_addrlen;
  if (bind(listening.get(), found.ai_addr, size) != 0 || listen(listening.get(), SOMAXCONN) != 0 ||
      getsockname(listening.get(), found.ai_addr, &size) != 0) {
    return errno;
  }
  port = ntohs(named);
  sockets.push_back(std::move(listening));
  return 0;
}

absl::StatusOr<std::vector<Descriptor>> ListenOnPath(const v1::Address& address) {
  sockaddr_un name = {.sun_family = AF_UNIX};
  address.path.copy(name.sun_path, sizeof name.sun_path - 1);
  if (std::error_code absent; std::filesystem::is_socket(address.path, absent))
    unlink(name.sun_path);
  std::vector<Descriptor> sockets;
  const int listening = sockets.emplace_back(socket(AF_UNIX, kSocketType, 0)).get();
  // On Linux the file starts with the socket's own mode.
  if (fchmod(listening, S_IRWXU) != 0 ||
      bind(listening, reinterpret_cast<const sockaddr*>(&name), sizeof name) != 0 ||
      listen(listening, SOMAXCONN) != 0) {
    return CannotListen(address, errno);
  }
  return sockets;
}

// The cache, workers and shared memory need descriptors too, so connections leave them some.
bool LeavesRoom(int connection) {
  rlimit files = {};
  getrlimit(RLIMIT_NOFILE, &files);
  return static_cast<rlim_t>(connection) <
         files.rlim_cur - std::min<rlim_t>(files.rlim_cur / 4, 256);
}

}  // namespace

absl::Status CannotListen(const v1::Address& address, int error) {
  return Unavailable("cannot listen on ", address.ToString(), ": ",
                     error == EADDRINUSE ? "it is already in use; is another honed running?"
                                         : std::strerror(error));
}

absl::StatusOr<std::vector<Descriptor>> Listen(v1::Address& address, absl::string_view danger) {
  if (address.is_unix()) return ListenOnPath(address);
  const auto refuse = [&](const auto&... why) {
    return InvalidArgument("cannot listen on ", address.ToString(), ": ", why...);
  };
  // Either wildcard means both families.
  const bool is_wildcard = address.host == "0.0.0.0" || address.host == "::";
  const addrinfo hints = {.ai_flags = AI_PASSIVE, .ai_socktype = SOCK_STREAM};
  addrinfo* first = nullptr;
  if (const int error =
          getaddrinfo(is_wildcard ? nullptr : address.host.c_str(), "0", &hints, &first))
    return refuse(gai_strerror(error));
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(first, freeaddrinfo);

  std::vector<Descriptor> sockets;
  std::set<std::string> seen;
  int error = 0;
  for (const addrinfo* found = first; found && error != EADDRINUSE; found = found->ai_next) {
    if (!danger.empty() && !IsLoopback(*found))
      return refuse("other machines could reach it, and ", danger);
    if (seen.emplace(reinterpret_cast<const char*>(found->ai_addr), found->ai_addrlen).second)
      error = ListenOnPort(*found, address.port, sockets);
  }
  if (sockets.empty() || error == EADDRINUSE) return CannotListen(address, error);
  return sockets;
}

Listener::Listener(std::vector<Descriptor> sockets, std::string path, Take take)
    : sockets_(std::move(sockets)),
      path_(std::move(path)),
      take_(std::move(take)),
      thread_([this] { Accept(); }) {}

Listener::~Listener() {
  if (!path_.empty()) unlink(path_.c_str());
  for (const Descriptor& socket : sockets_) shutdown(socket.get(), SHUT_RDWR);
}

void Listener::Accept() const {
  std::vector<pollfd> watched;
  for (const Descriptor& socket : sockets_) watched.push_back({socket.get(), POLLIN});
  for (absl::Time warned_at;;) {
    TEMP_FAILURE_RETRY(poll(watched.data(), watched.size(), -1));
    for (const pollfd& socket : watched) {
      if (socket.revents & POLLHUP) return;
      const int connection = accept4(socket.fd, nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK);
      if (connection < 0) {
        // For want of descriptors or memory, the socket stays ready.
        if (socket.revents != 0) absl::SleepFor(absl::Milliseconds(10));
      } else if (LeavesRoom(connection)) {
        take_(socket.fd, connection);
      } else {
        close(connection);
        if (absl::Now() - warned_at < absl::Minutes(1)) continue;
        warned_at = absl::Now();
        spdlog::warn("refusing connections, near the limit on open files (ulimit -n)");
      }
    }
  }
}

}  // namespace hone::server
