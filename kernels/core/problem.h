// A validated operator call without its data.

#ifndef HONE_KERNELS_CORE_PROBLEM_H_
#define HONE_KERNELS_CORE_PROBLEM_H_

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/core/dtype.h"
#include "kernels/core/shape.h"
#include "kernels/matmul/matmul.h"
#include "kernels/softmax/softmax.h"

namespace hone {

struct ProblemSpec {
  DType dtype = DType::kF32;
  std::variant<SoftmaxSpec, MatmulSpec> op;
};

// What a tuned config belongs to. Problems with equal keys have the same space and run the same
// code. Keys are stored in caches, so their spelling never changes.
struct ProblemKey {
  std::string ToString() const;
  bool operator==(const ProblemKey&) const = default;

  // Operator, dtype and the options that change the code, such as "softmax f16 log".
  std::string kind;
  // Collapsed sizes: {outer, width, inner} or {batch, m, n, k}. Comparable within one kind.
  std::vector<int64_t> sizes;
};

struct Input {
  std::string name;  // "X"; or "A", "B", "bias"
  Shape shape;
  int64_t bytes = 0;
};

// Every operand and the result have the problem's dtype, and are dense and row-major.
class Problem {
 public:
  // INVALID_ARGUMENT names the option or shape at fault. No size of a Problem overflows.
  static absl::StatusOr<Problem> Create(ProblemSpec spec);

  const ProblemSpec& spec() const { return spec_; }
  DType dtype() const { return spec_.dtype; }
  absl::string_view op_name() const { return softmax() ? "softmax" : "matmul"; }

  // Null for the other operator.
  const Softmax* softmax() const { return std::get_if<Softmax>(&form_); }
  const Matmul* matmul() const { return std::get_if<Matmul>(&form_); }

  const std::vector<Input>& inputs() const { return inputs_; }
  const Shape& output_shape() const;
  int64_t output_bytes() const { return ElementCount(output_shape()) * SizeOf(dtype()); }
  std::optional<Quantization> output_quantization() const;

  // An empty result needs no kernel and no tuning.
  bool empty() const { return output_bytes() == 0; }

  // The least work of one call: each operand moved once, and matmul's multiplies and adds.
  int64_t bytes_moved() const;
  double flops() const;

  const ProblemKey& key() const { return key_; }

 private:
  Problem() = default;

  ProblemSpec spec_;
  std::variant<Softmax, Matmul> form_;
  std::vector<Input> inputs_;
  ProblemKey key_;
};

}  // namespace hone

#endif  // HONE_KERNELS_CORE_PROBLEM_H_
