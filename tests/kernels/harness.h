// Runs any family against the float64 reference, with guards round the buffers.

#ifndef HONE_TESTS_KERNELS_HARNESS_H_
#define HONE_TESTS_KERNELS_HARNESS_H_

#include <random>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "kernels/core/catalog.h"

namespace hone::testing {

// Matmul's are the first three, or with quantised weights the first five.
inline constexpr DType kSoftmaxDTypes[] = {DType::kF32,     DType::kF16,           DType::kBf16,
                                           DType::kQasymm8, DType::kQasymm8Signed, DType::kQs8,
                                           DType::kQs16};

// Of any operator.
const Family& FamilyNamed(absl::string_view name);

// The problem that the words of a command line give. Aborts if they give none.
Problem MakeProblem(absl::string_view words);

// Runs the config twice on these inputs. Fails on a wrong or unwritten element, a write outside the
// output, or runs that differ. On `cpu`, any access past either end of an operand crashes.
absl::Status CheckRun(Device& device, const Problem& problem, const Config& config,
                      const std::vector<Bytes>& inputs);

// CheckRun on seeded random data, and on data that is hard for the operator: offset, peaked, masked
// and undefined rows; small integers, and a NaN and an infinity that must stay where they belong.
absl::Status CheckConfig(Device& device, const Problem& problem, const Config& config);

// CheckConfig on `like` and on problems with its options whose sizes fall on, one short of, and
// just past the edges of the config's tile. Sizes for which the config is not valid are passed
// over.
absl::Status CheckTileEdges(Device& device, const Problem& like, const Config& config);

// For a matmul of integers: each code of A is the highest, each of B the lowest, and scales are 1.
std::vector<Bytes> ExtremeIntegers(const Problem& problem);

// For tensors too large for the reference: runs every family's default on `large`, which is `small`
// with the first axis of its first input and of its result repeated. With a pattern of prime
// length, an index that wraps reads or writes the wrong part. RESOURCE_EXHAUSTED if the device is
// too small.
absl::Status CheckRepeated(Device& device, const Problem& small, const Problem& large);

// A problem with every option drawn at random, and sizes up to about `largest`.
Problem RandomSoftmax(DType dtype, int64_t largest, std::mt19937_64& random);
Problem RandomMatmul(DType dtype, int64_t largest, std::mt19937_64& random);
Problem RandomQuantized(DType dtype, int64_t largest, std::mt19937_64& random);
Problem RandomAttention(DType dtype, int64_t largest, std::mt19937_64& random);

}  // namespace hone::testing

#endif  // HONE_TESTS_KERNELS_HARNESS_H_
