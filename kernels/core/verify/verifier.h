// Checks plans of one problem at its real size, at little more than the cost of running them.

#ifndef HONE_KERNELS_CORE_VERIFY_VERIFIER_H_
#define HONE_KERNELS_CORE_VERIFY_VERIFIER_H_

#include <cstdint>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/core/device.h"
#include "kernels/core/plan.h"
#include "kernels/core/problem.h"
#include "kernels/core/verify/case.h"
#include "kernels/core/verify/guarded.h"

namespace hone {

// For one thread at a time. Must not outlive its device.
class Verifier {
 public:
  // Draws the inputs, leaves them on the device, and works out what the results must be. The
  // problem is not empty.
  static absl::StatusOr<std::unique_ptr<Verifier>> Create(const Problem& problem, Device& device,
                                                          uint64_t seed);

  // Runs the plan on every case and returns its shortest time in microseconds. DATA_LOSS says how
  // it is wrong: in a value, by skipping one, or by writing outside its outputs. After that the
  // inputs may be damaged, so make a new verifier.
  absl::StatusOr<double> Check(Plan& plan);

 private:
  struct Loaded {
    verify::Case test;
    std::vector<std::unique_ptr<Buffer>> originals;  // copies of the inputs, which no plan sees
    std::vector<std::unique_ptr<Buffer>> accepted;   // right outputs, if the case is exact
  };

  explicit Verifier(Device& device) : device_(device) {}

  absl::StatusOr<double> Run(Plan& plan, const Operands& operands, Loaded& loaded);
  absl::Status CheckSurroundings(const Loaded& loaded) const;
  absl::Status CheckOutput(Loaded& loaded, size_t index);

  Device& device_;
  std::vector<Loaded> cases_;
  std::vector<verify::Guarded> outputs_;
};

}  // namespace hone

#endif  // HONE_KERNELS_CORE_VERIFY_VERIFIER_H_
