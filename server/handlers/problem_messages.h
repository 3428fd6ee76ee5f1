// Between the protocol's messages and operators and problems.

#ifndef HONE_SERVER_HANDLERS_PROBLEM_MESSAGES_H_
#define HONE_SERVER_HANDLERS_PROBLEM_MESSAGES_H_

#include "absl/status/statusor.h"
#include "hone/v1/serving.pb.h"
#include "kernels/core/problem.h"

namespace hone::server {

absl::StatusOr<ProblemSpec> FromProto(const v1::Operator& op);
absl::StatusOr<Problem> FromProto(const v1::Problem& problem);

// Sets all but the storage.
void Describe(const TensorSpec& spec, v1::Tensor& tensor);

// Sets all but the choice of device and config.
void Describe(const Problem& problem, v1::ExplainResponse& reply);

v1::ListOperatorsResponse DescribeOperators();

}  // namespace hone::server

#endif  // HONE_SERVER_HANDLERS_PROBLEM_MESSAGES_H_
