// Times plans of one problem, on random operands unless it is given some.

#ifndef HONE_TUNER_STOPWATCH_H_
#define HONE_TUNER_STOPWATCH_H_

#include <cstdint>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/core/device.h"
#include "kernels/core/plan.h"
#include "kernels/core/problem.h"

namespace hone {

// For one thread at a time. Must not outlive its device.
class Stopwatch {
 public:
  // On a GPU, and for a cold problem, calls rotate through enough copies of the operands that none
  // is still in the cache when its turn comes again. The problem is not empty.
  static absl::StatusOr<std::unique_ptr<Stopwatch>> Create(const Problem& problem, Device& device,
                                                           absl::Span<const Bytes> inputs = {});

  // How many copies that is.
  static int64_t SetsFor(const Problem& problem, const DeviceInfo& device);

  // Chooses the plan that Time runs, and lets it prepare a constant input, which is not timed.
  absl::Status Use(Plan& plan);

  // The mean microseconds of `calls` calls, back to back. If there are several, an untimed call
  // first wakes the device.
  absl::StatusOr<double> Time(int64_t calls);

  // How much longer the last timing's first call took than the device says that it ran.
  double waited_us() const { return waited_us_; }

 private:
  struct OperandSet {
    std::vector<std::shared_ptr<Buffer>> inputs;
    std::vector<std::unique_ptr<Buffer>> outputs;
    std::unique_ptr<Buffer> prepared;

    Operands View() const;
  };

  explicit Stopwatch(Device& device) : device_(device) {}

  // Gives each set its own copy of that input.
  absl::Status Separate(size_t input);

  Operands Next() { return sets_[next_++ % sets_.size()].View(); }

  Device& device_;
  std::vector<OperandSet> sets_;
  std::vector<size_t> shared_;  // constant inputs, which need no copies while plans pack them
  size_t next_ = 0;
  Plan* plan_ = nullptr;
  std::string layout_;  // of what the sets have prepared
  double waited_us_ = 0;
};

}  // namespace hone

#endif  // HONE_TUNER_STOPWATCH_H_
