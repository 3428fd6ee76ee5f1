// A config compiled for one problem on one device.

#ifndef HONE_KERNELS_CORE_PLAN_H_
#define HONE_KERNELS_CORE_PLAN_H_

#include <cstdint>
#include <memory>
#include <string>

#include "absl/container/inlined_vector.h"
#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "kernels/core/device.h"

namespace hone {

// Buffers of the plan's device, at least as large as the problem says. No output overlaps another.
struct Operands {
  absl::InlinedVector<const Buffer*, 4> inputs;  // in the order of Problem::inputs()
  absl::InlinedVector<Buffer*, 2> outputs;
  const Buffer* prepared = nullptr;  // from Plan::Prepare on the same constant inputs, or null
};

// Another library's threads, which CPU kernels can borrow.
class Team {
 public:
  virtual ~Team() = default;

  // Calls `work` with 0, and at most once with each other number below `count`, on as many threads
  // as it can spare. Returns when those calls have.
  virtual void Run(int count, absl::FunctionRef<void(int)> work) const = 0;
};

// A call on memory that the caller owns, by its addresses on the plan's device. On a GPU they are
// multiples of 16. On the CPU an output's is a multiple of its element's size, and an
// input may lie anywhere, as weights in a mapped file do.
struct Call {
  absl::Span<void* const> inputs;
  absl::Span<void* const> outputs;
  void* prepared = nullptr;    // from EnqueuePrepare; a CPU plan then reads no constant input
  void* scratch = nullptr;     // of Plan::scratch_bytes, at a multiple of 64, and this call's alone
  void* stream = nullptr;      // CUDA's, of the device's primary context
  const Team* team = nullptr;  // if null, a CPU plan takes its turn on hone's threads and scratch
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

  // Does once the work that depends only on the inputs that the problem marks constant. Null when
  // there is no such work. The result is valid for every plan with an equal `preparation`.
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

  // Does what Enqueue must not have to. Call it once, before any other thread has the plan.
  virtual absl::Status ReadyToEnqueue() { return NotEnqueued(); }

  // Runs on the caller's threads, or adds to its stream, which may be capturing a graph. It does
  // not wait for a GPU. Given scratch and, on the CPU, a team, it allocates nothing and takes no
  // lock.
  virtual absl::Status Enqueue(const Call& /*call*/) const { return NotEnqueued(); }

  // The same for Prepare, if it has work. It fills `call.prepared`, and needs no outputs.
  virtual absl::Status EnqueuePrepare(const Call& /*call*/) const { return NotEnqueued(); }

 private:
  static absl::Status NotEnqueued() {
    return absl::InvalidArgumentError("only cpu and CUDA devices run on the caller's memory");
  }
};

}  // namespace hone

#endif  // HONE_KERNELS_CORE_PLAN_H_
