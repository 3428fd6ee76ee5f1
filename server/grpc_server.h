// Serves an engine over gRPC, with the standard health and reflection services.

#ifndef HONE_SERVER_GRPC_SERVER_H_
#define HONE_SERVER_GRPC_SERVER_H_

#include <memory>
#include <optional>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "proto/address.h"
#include "server/daemon.h"

namespace hone {
class Engine;
}

namespace hone::server {

class Admission;

// At most one in a process. It must not outlive its engine or its Admission.
class GrpcServer {
 public:
  // Take an AddressLock first, or gRPC will take a Unix socket from whoever has it. With no
  // address it serves only adopted connections.
  static absl::StatusOr<std::unique_ptr<GrpcServer>> Start(Engine& engine, Admission& admission,
                                                           std::optional<v1::Address> address,
                                                           const DaemonOptions& options);
  ~GrpcServer();

  // With the port that the system chose, if 0 was asked for.
  const std::optional<v1::Address>& address() const;

  // Serves a connected, non-blocking socket, and takes ownership of it.
  void Adopt(int socket);

  // Once admission refuses new calls, gives running ones until `deadline` to reply, cancels the
  // rest, and waits for their handlers to return.
  void Drain(absl::Time deadline);

 private:
  struct Parts;
  explicit GrpcServer(std::unique_ptr<Parts> parts);

  std::unique_ptr<Parts> parts_;
};

}  // namespace hone::server

#endif  // HONE_SERVER_GRPC_SERVER_H_
