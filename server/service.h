// hone.v1.Hone, as gRPC sees it.

#ifndef HONE_SERVER_SERVICE_H_
#define HONE_SERVER_SERVICE_H_

#include <memory>
#include <string>

#include "grpcpp/impl/service_type.h"
#include "server/access/admission.h"

namespace hone {
class Engine;
}

namespace hone::server {

// It must outlive neither `engine` nor `admission`. `socket_path` is the Unix socket that the
// daemon has claimed; with none, it shares no memory.
std::unique_ptr<grpc::Service> MakeService(Engine& engine, Admission& admission,
                                           const std::string& socket_path);

}  // namespace hone::server

#endif  // HONE_SERVER_SERVICE_H_
