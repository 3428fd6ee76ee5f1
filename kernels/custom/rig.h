// A user's kernel's arrays on a device, for a worker to check, time and run its configs on.

#ifndef HONE_KERNELS_CUSTOM_RIG_H_
#define HONE_KERNELS_CUSTOM_RIG_H_

#include <memory>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/core/plan.h"
#include "kernels/core/problem.h"
#include "kernels/core/verify/guarded.h"

namespace hone::custom {

struct Instance;

// Each run starts from the arrays' fills. Results are its microseconds. DATA_LOSS says how a plan
// is wrong: in a value, by writing outside an array, or by writing to one that is ReadOnly. After
// any error, make a new rig in a new process. For one thread at a time.
class Rig {
 public:
  // The problem is a user's, and must outlive the rig, as must the device.
  static absl::StatusOr<std::unique_ptr<Rig>> Create(const Problem& problem, Device& device);

  // Makes the fills and the references. It comes before the next three.
  absl::Status Load();

  // Checks the plan as far as there are references, and takes its other outputs as right.
  absl::StatusOr<double> Adopt(Plan& plan) { return Check(plan, /*adopts=*/true); }
  absl::StatusOr<double> Verify(Plan& plan) { return Check(plan, /*adopts=*/false); }

  // The sum over `calls` runs of a plan that has passed.
  absl::StatusOr<double> Time(Plan& plan, int64_t calls);

  // For a run of the caller's own, with no checks.
  absl::Status Restore();
  const Operands& operands() const { return operands_; }

  // `data` holds the arrays whose places are `given`, one after another, and then room for each
  // output.
  absl::StatusOr<double> Serve(Plan& plan, absl::Span<const size_t> given,
                               absl::Span<std::byte> data);

 private:
  struct Slot {
    verify::Guarded guarded;
    std::unique_ptr<Buffer> start;  // what it holds before a run
    bool starts_with_fill = false;
    bool is_restored = false;
    bool has_changed = false;  // in any run, so every later one is taken to change it
    std::optional<Bytes> expected;
    std::unique_ptr<Buffer> accepted;  // a right output, which spares reading an equal one back
  };

  Rig(const Instance& instance, Device& device) : instance_(instance), device_(device) {}

  absl::Status StartWithFill(size_t index);
  absl::StatusOr<double> Run(Plan& plan);
  absl::StatusOr<double> Check(Plan& plan, bool adopts);

  const Instance& instance_;
  Device& device_;
  std::vector<Slot> slots_;  // one for each of the instance's arrays
  Operands operands_;
};

}  // namespace hone::custom

#endif  // HONE_KERNELS_CUSTOM_RIG_H_
