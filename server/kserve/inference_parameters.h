// Between the Open Inference Protocol's parameters and the fields of Execute.

#ifndef HONE_SERVER_KSERVE_INFERENCE_PARAMETERS_H_
#define HONE_SERVER_KSERVE_INFERENCE_PARAMETERS_H_

#include <string>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "hone/v1/serving.pb.h"
#include "inference/inference.pb.h"
#include "kernels/core/operator.h"

namespace hone::server {

using InferParameters = google::protobuf::Map<std::string, inference::InferParameter>;

// Sets the device, config and tune mode of `request`, and the attributes of `op`.
// Any other parameter is INVALID_ARGUMENT, unless Triton's clients add it by themselves.
absl::Status ReadParameters(const InferParameters& parameters, const Operator& op,
                            v1::ExecuteRequest& request);

// Refuses a parameter that would change where a tensor is, or what it holds.
absl::Status CheckTensorParameters(absl::string_view tensor, const InferParameters& parameters);

void WriteParameters(const v1::ExecuteResponse& reply, InferParameters& parameters);

}  // namespace hone::server

#endif  // HONE_SERVER_KSERVE_INFERENCE_PARAMETERS_H_
