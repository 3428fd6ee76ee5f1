// One Execute or ExecuteChain call, from the protocol's tensors to the engine's operands and back.

#ifndef HONE_SERVER_HANDLERS_EXECUTION_H_
#define HONE_SERVER_HANDLERS_EXECUTION_H_

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "hone/v1/serving.pb.h"
#include "server/engine/engine.h"
#include "server/handlers/caller.h"

namespace hone::server {

// It holds the tensors and regions that its steps name, so releasing them meanwhile is safe, and
// points into the request's own data. It is run once.
class Execution {
 public:
  using Tensors = google::protobuf::RepeatedPtrField<v1::Tensor>;

  Execution(Engine& engine, const Caller& caller) : engine_(engine), caller_(caller) {}

  absl::Status AddStep(const v1::Operator& op, const Tensors& inputs, const std::string& config);

  // Sets all of `output`.
  absl::StatusOr<std::vector<Served>> Run(const std::string& device, v1::TuneMode tune,
                                          const v1::Destination& destination, v1::Tensor& output);

  const Problem& last_problem() const { return request_.steps.back().problem; }

 private:
  struct Operand {
    v1::DType dtype = v1::DTYPE_UNSPECIFIED;
    Shape shape;
    Source source;  // but for shared memory, whose length is not known yet
  };

  absl::StatusOr<Operand> Resolve(const v1::Tensor& tensor) const;
  absl::StatusOr<absl::Span<std::byte>> Locate(const v1::SharedBytes& place, absl::string_view name,
                                               int64_t bytes);
  absl::Status Direct(const v1::Destination& destination, v1::Tensor& output);

  Engine& engine_;
  const Caller& caller_;
  ChainRequest request_;
  std::vector<std::shared_ptr<const Region>> regions_;
  std::vector<HostBytes> shared_inputs_;
};

}  // namespace hone::server

#endif  // HONE_SERVER_HANDLERS_EXECUTION_H_
