// Inputs for one run of a plan, and the test of its results.

#ifndef HONE_KERNELS_CORE_VERIFY_CASE_H_
#define HONE_KERNELS_CORE_VERIFY_CASE_H_

#include <cstddef>
#include <functional>
#include <memory>
#include <random>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/core/device.h"

namespace hone {

class Problem;

// Seeded operands: floats uniform in [-spread, spread), and integers over their valid range.
std::vector<Bytes> RandomInputs(const Problem& problem, std::mt19937_64& random, double spread = 4);

namespace verify {

// Bytes that fill the outputs before a run.
inline constexpr std::byte kNanPoison{0xFF};     // NaN in every float type
inline constexpr std::byte kFinitePoison{0x7B};  // over 60,000 in every float type

struct Case {
  absl::Status Upload(absl::Span<const Bytes> data, Device& device);  // sets `inputs`

  std::string name;  // completes "on …"
  std::vector<std::unique_ptr<Buffer>> inputs;
  std::byte poison = kNanPoison;
  bool exact = false;  // right plans mostly agree bit for bit

  // One for each output. DATA_LOSS shows a wrong element.
  std::vector<std::function<absl::Status(const Buffer& output)>> checks;
};

// One case, of random inputs and the operator's whole reference.
absl::StatusOr<std::vector<Case>> RandomCases(const Problem& problem, Device& device,
                                              std::mt19937_64& random);

}  // namespace verify
}  // namespace hone

#endif  // HONE_KERNELS_CORE_VERIFY_CASE_H_
