// The calls of the Open Inference Protocol, free of gRPC. ModelInfer is another way to say Execute.

#ifndef HONE_SERVER_KSERVE_INFERENCE_H_
#define HONE_SERVER_KSERVE_INFERENCE_H_

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "inference/inference.pb.h"
#include "server/handlers/handlers.h"

namespace hone::server {

bool HasModel(absl::string_view name, absl::string_view version);

// An unknown model or version is NOT_FOUND, here and in Infer.
absl::Status DescribeModel(const inference::ModelMetadataRequest& request,
                           inference::ModelMetadataResponse& reply);

// Moves the raw contents out of `request`.
absl::Status Infer(Handlers& handlers, inference::ModelInferRequest& request,
                   inference::ModelInferResponse& reply);

}  // namespace hone::server

#endif  // HONE_SERVER_KSERVE_INFERENCE_H_
