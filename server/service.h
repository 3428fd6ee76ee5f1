// The engine's services, as gRPC sees them. Each must outlive neither `engine` nor `admission`.

#ifndef HONE_SERVER_SERVICE_H_
#define HONE_SERVER_SERVICE_H_

#include <memory>
#include <string>

#include "grpcpp/impl/service_type.h"
#include "server/access/admission.h"
#include "server/engine/engine.h"

namespace hone::server {

// hone.v1.Hone. `socket_path` is the Unix socket that the daemon has claimed; with none, it shares
// no memory.
std::unique_ptr<grpc::Service> MakeService(Engine& engine, Admission& admission,
                                           const std::string& socket_path);

// inference.GRPCInferenceService.
std::unique_ptr<grpc::Service> MakeInferenceService(Engine& engine, Admission& admission);

}  // namespace hone::server

#endif  // HONE_SERVER_SERVICE_H_
