#include "server/memory_socket.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <cerrno>
#include <chrono>
#include <cstring>
#include <deque>
#include <filesystem>
#include <vector>

#include "base/packet.h"
#include "proto/limits.h"

namespace hone::server {
namespace {

// Past this many clients that have sent nothing yet, the oldest is dropped.
constexpr size_t kMostSilentClients = 128;

}  // namespace

absl::StatusOr<std::unique_ptr<MemorySocket>> MemorySocket::Start(
    const Memory& memory, const std::string& daemon_socket) {
  const std::string path = daemon_socket + v1::kMemorySocketSuffix;
  sockaddr_un name = {.sun_family = AF_UNIX};
  if (path.copy(name.sun_path, sizeof name.sun_path - 1) < path.size()) {
    return absl::ErrnoToStatus(ENAMETOOLONG, path);
  }
  // A killed daemon leaves its socket behind.
  if (std::error_code error; std::filesystem::is_socket(path, error)) unlink(path.c_str());
  Descriptor listener(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  // On Linux the file starts with the socket's own mode.
  if (fchmod(listener.get(), S_IRUSR | S_IWUSR) != 0 ||
      bind(listener.get(), reinterpret_cast<const sockaddr*>(&name), sizeof name) != 0 ||
      listen(listener.get(), SOMAXCONN) != 0) {
    return absl::ErrnoToStatus(errno, path);
  }
  return std::unique_ptr<MemorySocket>(new MemorySocket(memory, path, std::move(listener)));
}

MemorySocket::MemorySocket(const Memory& memory, std::string path, Descriptor listener)
    : memory_(memory),
      path_(std::move(path)),
      listener_(std::move(listener)),
      thread_([this] { Serve(); }) {}

MemorySocket::~MemorySocket() {
  unlink(path_.c_str());
  shutdown(listener_.get(), SHUT_RDWR);
}

void MemorySocket::Serve() const {
  std::deque<Descriptor> clients;
  for (;;) {
    std::vector<pollfd> watched;
    for (const Descriptor& client : clients) watched.push_back({client.get(), POLLIN});
    watched.push_back({listener_.get(), POLLIN});
    TEMP_FAILURE_RETRY(poll(watched.data(), watched.size(), -1));
    if (watched.back().revents & POLLHUP) return;

    for (size_t i = clients.size(); i-- > 0;) {
      if (watched[i].revents == 0) continue;
      Answer(clients[i].get());
      clients.erase(clients.begin() + i);
    }
    if (watched.back().revents == 0) continue;
    Descriptor client(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
    if (client.valid()) {
      clients.push_back(std::move(client));
      if (clients.size() > kMostSilentClients) clients.pop_front();
    } else {
      // With no descriptor to spare, the listener stays ready.
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
    }
  }
}

void MemorySocket::Answer(int client) const {
  char id[64];
  const ssize_t length = recv(client, id, sizeof id, 0);
  if (length <= 0) return;
  const auto region = memory_.FindRegion(std::string(id, length));
  const char found = region.ok() ? 1 : 0;
  SendPacket(client, &found, 1, region.ok() ? (*region)->descriptor() : -1);
}

}  // namespace hone::server
