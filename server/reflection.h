// The service grpc.reflection.v1.

#ifndef HONE_SERVER_REFLECTION_H_
#define HONE_SERVER_REFLECTION_H_

#include <memory>

#include "grpcpp/impl/service_type.h"
#include "grpcpp/server.h"

namespace hone::server {

// Debian's gRPC has only v1alpha, whose messages are the same. So this passes each call on to that
// service of `server`, which must be set before any call comes. Null if gRPC has v1 itself.
std::unique_ptr<grpc::Service> MakeReflectionService(const std::unique_ptr<grpc::Server>& server);

}  // namespace hone::server

#endif  // HONE_SERVER_REFLECTION_H_
