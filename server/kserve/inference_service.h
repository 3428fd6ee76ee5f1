// inference.GRPCInferenceService, as gRPC sees it.

#ifndef HONE_SERVER_KSERVE_INFERENCE_SERVICE_H_
#define HONE_SERVER_KSERVE_INFERENCE_SERVICE_H_

#include <memory>

#include "grpcpp/impl/service_type.h"
#include "server/access/admission.h"

namespace hone {
class Engine;
}

namespace hone::server {

// It must outlive neither argument.
std::unique_ptr<grpc::Service> MakeInferenceService(Engine& engine, Admission& admission);

}  // namespace hone::server

#endif  // HONE_SERVER_KSERVE_INFERENCE_SERVICE_H_
