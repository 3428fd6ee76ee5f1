// Checks of every element of a matmul on inputs of -1, 0 and 1, whose sums are exact in any order.
// Neither costs more than a few passes over the operands.

#ifndef HONE_KERNELS_MATMUL_INTEGER_PRODUCT_H_
#define HONE_KERNELS_MATMUL_INTEGER_PRODUCT_H_

#include <functional>
#include <random>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/core/device.h"
#include "kernels/matmul/matmul.h"

namespace hone::verify {

struct IntegerProduct {
  std::vector<Bytes> inputs;
  std::function<absl::Status(const Buffer& output)> check;
};

// Where the result is an integer too, each of its rows is projected on a random vector. An
// activation or a scale rules that out: then the rows of A repeat, and each element has bounds.
absl::StatusOr<IntegerProduct> DrawIntegerProduct(const Problem& problem, std::mt19937_64& random);

}  // namespace hone::verify

#endif  // HONE_KERNELS_MATMUL_INTEGER_PRODUCT_H_
