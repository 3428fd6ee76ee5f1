// One Execute or ExecuteChain call, from the protocol's tensors to the engine's operands and back.

#ifndef HONE_SERVER_HANDLERS_EXECUTION_H_
#define HONE_SERVER_HANDLERS_EXECUTION_H_

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "hone/v1/serving.pb.h"
#include "kernels/core/problem_data.h"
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

  // Sets all of `output` to the last step's first result, and adds the rest to `others`.
  absl::StatusOr<std::vector<Served>> Run(const std::string& device, v1::TuneMode tune,
                                          const v1::Destination& destination, v1::Tensor& output,
                                          Tensors& others);

 private:
  // A source in shared memory is left empty, since its length is not known yet.
  absl::StatusOr<Source> Resolve(const v1::Tensor& tensor, GivenTensor& given) const;
  absl::StatusOr<absl::Span<std::byte>> Locate(const v1::SharedBytes& place, absl::string_view name,
                                               int64_t bytes);
  absl::Status Direct(const v1::Destination& destination);

  Engine& engine_;
  const Caller& caller_;
  ChainRequest request_;
  std::vector<std::shared_ptr<const Region>> regions_;
  std::vector<HostBytes> shared_inputs_;
  absl::InlinedVector<v1::Tensor*, 2> outputs_;
  absl::InlinedVector<std::byte*, 2> shared_outputs_;
  size_t outputs_placed_ = 0;
};

}  // namespace hone::server

#endif  // HONE_SERVER_HANDLERS_EXECUTION_H_
