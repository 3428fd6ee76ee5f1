// Making and reading large tensors at close to memory speed.

#ifndef HONE_KERNELS_CORE_VERIFY_ELEMENTS_H_
#define HONE_KERNELS_CORE_VERIFY_ELEMENTS_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <random>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "kernels/core/device.h"
#include "kernels/core/tensor_spec.h"

namespace hone::verify {

// Calls work(begin, end) on ranges that cover [0, count), on several threads if that pays.
// `cost` is roughly the nanoseconds that one index takes.
void ParallelRanges(int64_t count, double cost, const std::function<void(int64_t, int64_t)>& work);

// `count` elements, each one of a few thousand values that `draw` gave.
Bytes DrawElements(DType dtype, int64_t count, std::mt19937_64& random,
                   const std::function<double()>& draw);

// Uniform over tensor.Range(spread).
Bytes UniformElements(const TensorSpec& tensor, int64_t count, double spread,
                      std::mt19937_64& random);

// LoadElement for a run of elements.
void Decode(DType dtype, const std::byte* data, absl::Span<float> values);

// A buffer of `size` bytes that repeats `tile`, which crosses the bus once.
absl::StatusOr<std::unique_ptr<Buffer>> UploadRepeated(Device& device, const Bytes& tile,
                                                       int64_t size);

// Calls `check` with the values of each of the first `rows` rows, from several threads, and
// returns an error that it gave.
using RowCheck = std::function<absl::Status(int64_t row, absl::Span<const float> values)>;
absl::Status CheckRows(const Buffer& buffer, DType dtype, int64_t rows, int64_t row_length,
                       const RowCheck& check);

}  // namespace hone::verify

#endif  // HONE_KERNELS_CORE_VERIFY_ELEMENTS_H_
