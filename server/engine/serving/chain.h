// Operators that run one after another on one device, and where their operands are.

#ifndef HONE_SERVER_ENGINE_SERVING_CHAIN_H_
#define HONE_SERVER_ENGINE_SERVING_CHAIN_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "kernels/core/problem.h"
#include "server/engine/memory/resident_tensor.h"
#include "server/engine/request.h"

namespace hone {

using HostBytes = absl::Span<const std::byte>;

// A result of an earlier step of the same chain.
struct StepResult {
  int64_t index = 0;
  int64_t result = 0;
};

// It must have the dtype and the byte count of the input that it stands for, in any shape.
using Source = std::variant<HostBytes, std::shared_ptr<const ResidentTensor>, StepResult>;

struct Step {
  Problem problem;
  std::string config;          // forced, unless empty
  std::vector<Source> inputs;  // in the order of Problem::inputs()
};

struct ChainRequest {
  std::vector<Step> steps;  // at least one

  // As in Request, but "auto" is the device that holds the resident operands, if there are any, and
  // otherwise the first step's.
  std::string device;
  TuneMode tune = TuneMode::kBackground;
  Cancelled cancelled;

  // Called after every check, once for each result of the last step, for host memory that overlaps
  // no other operand. If it is empty, those results stay on the device.
  std::function<std::byte*(int64_t bytes)> output;
};

struct ChainResult {
  std::vector<Served> steps;
  std::vector<std::shared_ptr<const ResidentTensor>> kept;  // unless they went to host memory
};

bool Overlap(HostBytes a, HostBytes b);

// INVALID_ARGUMENT, which starts with `name`, unless the tensor takes `given` bytes.
absl::Status CheckByteCount(absl::string_view name, const TensorSpec& tensor, int64_t given);

// INVALID_ARGUMENT unless one of `earlier` has that result. `name` is the input that wants it.
absl::StatusOr<const TensorSpec*> FindResult(absl::string_view name, absl::Span<const Step> earlier,
                                             StepResult result);

// INVALID_ARGUMENT, naming the input, unless every source fits its input and has a stated meaning.
absl::Status CheckSources(absl::Span<const Step> steps, size_t index);

// `status`, naming the step if the chain has several.
absl::Status InStep(const absl::Status& status, size_t index, size_t steps);

}  // namespace hone

#endif  // HONE_SERVER_ENGINE_SERVING_CHAIN_H_
