// Hands regions of shared memory to local clients, since gRPC cannot carry a file descriptor.
// CreateRegionResponse in memory.proto describes the exchange.

#ifndef HONE_SERVER_MEMORY_SOCKET_H_
#define HONE_SERVER_MEMORY_SOCKET_H_

#include <memory>
#include <string>
#include <thread>

#include "absl/status/statusor.h"
#include "base/descriptor.h"
#include "server/engine/memory/memory.h"

namespace hone::server {

// It must not outlive `memory`.
class MemorySocket {
 public:
  // Listens beside the daemon's socket, for its owner alone. That address must be claimed.
  static absl::StatusOr<std::unique_ptr<MemorySocket>> Start(const Memory& memory,
                                                             const std::string& daemon_socket);
  ~MemorySocket();

 private:
  MemorySocket(const Memory& memory, std::string path, Descriptor listener);

  void Serve() const;
  void Answer(int client) const;

  const Memory& memory_;
  const std::string path_;
  const Descriptor listener_;
  std::jthread thread_;
};

}  // namespace hone::server

#endif  // HONE_SERVER_MEMORY_SOCKET_H_
