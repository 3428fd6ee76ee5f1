// A config compiled for one problem on one device.

#ifndef HONE_KERNELS_CORE_PLAN_H_
#define HONE_KERNELS_CORE_PLAN_H_

#include <cstdint>
#include <memory>
#include <string>

#include "absl/container/inlined_vector.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "kernels/core/device.h"

namespace hone {

// Buffers of the plan's device, at least as large as the problem says. No output overlaps another.
struct Operands {
  absl::InlinedVector<const Buffer*, 4> inputs;  // in the order of Problem::inputs()
  absl::InlinedVector<Buffer*, 2> outputs;
  const Buffer* prepared = nullptr;  // from Plan::Prepare on the same constant input, or null
};

// Safe from any thread, and must not outlive its device. A plan is small: scratch memory belongs to
// the device. The same inputs give the same bits on every run.
class Plan {
 public:
  virtual ~Plan() = default;

  // Runs the calls back to back, and returns when they are done. The result is their summed time
  // in microseconds, over every kernel and packing step, by the device's own clock.
  virtual absl::StatusOr<double> RunAll(absl::Span<const Operands> calls) = 0;

  absl::StatusOr<double> Run(const Operands& operands) { return RunAll({&operands, 1}); }

  // Does once the work that depends only on the first input that the problem marks constant. Null
  // when there is no such work. The result is valid for every plan with an equal `preparation`.
  virtual absl::StatusOr<std::unique_ptr<Buffer>> Prepare(const Operands& /*operands*/) {
    return std::unique_ptr<Buffer>();
  }

  // What Prepare would make. The layout is empty if that is nothing.
  struct Preparation {
    std::string layout;
    int64_t bytes = 0;
  };
  virtual Preparation preparation() const { return {}; }

  // What a call needs of the device's scratch memory, with or without Operands::prepared.
  virtual int64_t scratch_bytes(bool /*prepared*/) const { return 0; }
};

}  // namespace hone

#endif  // HONE_KERNELS_CORE_PLAN_H_
