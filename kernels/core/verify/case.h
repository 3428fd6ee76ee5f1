// Inputs for one run of a plan, and the test of its result.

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
#include "kernels/core/problem.h"

namespace hone::verify {

// Bytes that fill the output before a run.
inline constexpr std::byte kNanPoison{0xFF};     // NaN in every float type
inline constexpr std::byte kFinitePoison{0x7B};  // over 60,000 in every float type

struct Case {
  std::string name;  // completes "on …"
  std::vector<std::unique_ptr<Buffer>> inputs;
  std::byte poison = kNanPoison;
  bool exact = false;  // right plans mostly agree bit for bit

  // DATA_LOSS shows a wrong element.
  std::function<absl::Status(const Buffer& output)> check;
};

absl::StatusOr<std::vector<Case>> SoftmaxCases(const Problem& problem, Device& device,
                                               std::mt19937_64& random);
absl::StatusOr<std::vector<Case>> MatmulCases(const Problem& problem, Device& device,
                                              std::mt19937_64& random);

}  // namespace hone::verify

#endif  // HONE_KERNELS_CORE_VERIFY_CASE_H_
