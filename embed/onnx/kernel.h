// One of the calls of a hone operator that a piece makes, at whatever size a run brings.

#ifndef HONE_EMBED_ONNX_KERNEL_H_
#define HONE_EMBED_ONNX_KERNEL_H_

#include <optional>

#include "embed/onnx/invocation.h"

namespace hone::onnx {

// A problem of that built-in operator, in f32.
ProblemSpec SpecOf(absl::string_view op);

class Kernel {
 public:
  // Packs the constant inputs of `spec`, which may be of any size. False if the plans will read
  // them as they are. If true, Run needs none of their addresses.
  absl::StatusOr<bool> Pack(const Planner& planner, ProblemSpec spec,
                            absl::Span<void* const> inputs);

  // Stating a problem takes microseconds, so `state` is called only for a `key` that is new. Two
  // calls with equal keys must have the same problem. Safe from any thread.
  absl::Status Run(Invocation& call, absl::Span<const int64_t> key,
                   absl::FunctionRef<ProblemSpec()> state, absl::Span<void* const> inputs,
                   void* output) const;

 private:
  std::shared_ptr<const Planned> packer_;
  std::optional<Tensor> packed_;
  mutable LruCache<const Planned> plans_{16};
};

}  // namespace hone::onnx

#endif  // HONE_EMBED_ONNX_KERNEL_H_
