// Serves an engine over gRPC, with the standard health and reflection services.

#ifndef HONE_SERVER_GRPC_SERVER_H_
#define HONE_SERVER_GRPC_SERVER_H_

#include <memory>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "grpcpp/impl/service_type.h"
#include "grpcpp/server.h"
#include "proto/address.h"
#include "server/access/admission.h"
#include "server/daemon.h"
#include "server/engine/engine.h"
#include "server/listener.h"

namespace hone::server {

// At most one in a process. It must not outlive its engine or its Admission.
class GrpcServer {
 public:
  // Take an AddressLock first, or it will take a Unix socket from whoever has it. With no
  // address it serves only adopted connections.
  static absl::StatusOr<std::unique_ptr<GrpcServer>> Start(Engine& engine, Admission& admission,
                                                           std::optional<v1::Address> address,
                                                           const DaemonOptions& options);

  // With the port that the system chose, if 0 was asked for.
  const std::optional<v1::Address>& address() const { return address_; }

  // Serves a connected, non-blocking socket, and takes ownership of it.
  void Adopt(int socket);

  // Once admission refuses new calls, gives running ones until `deadline` to reply, cancels the
  // rest, and waits for their handlers to return.
  void Drain(absl::Time deadline);

 private:
  explicit GrpcServer(const Admission& admission) : admission_(admission) {}

  const Admission& admission_;
  std::vector<std::unique_ptr<grpc::Service>> services_;
  std::optional<v1::Address> address_;
  std::unique_ptr<grpc::Server> server_;
  std::optional<Listener> listener_;
};

}  // namespace hone::server

#endif  // HONE_SERVER_GRPC_SERVER_H_
