// grpc.health.v1.Health, the one service that needs no token.

#ifndef HONE_SERVER_MONITORING_HEALTH_H_
#define HONE_SERVER_MONITORING_HEALTH_H_

#include <memory>

#include "grpcpp/impl/service_type.h"
#include "server/access/admission.h"

namespace hone::server {

inline constexpr char kHealthCheck[] = "/grpc.health.v1.Health/Check";
inline constexpr char kHealthWatch[] = "/grpc.health.v1.Health/Watch";

// gRPC's own would take in a message of any size from anyone. This one leaves the request of a
// caller without a token unread, and answers for the daemon as a whole. It must not outlive the
// admission.
std::unique_ptr<grpc::Service> MakeHealthService(const Admission& admission);

}  // namespace hone::server

#endif  // HONE_SERVER_MONITORING_HEALTH_H_
