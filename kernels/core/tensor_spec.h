// An operand or a result of a problem, without its data.

#ifndef HONE_KERNELS_CORE_TENSOR_SPEC_H_
#define HONE_KERNELS_CORE_TENSOR_SPEC_H_

#include <cstdint>
#include <optional>
#include <string>
#include <utility>

#include "kernels/core/dtype.h"
#include "kernels/core/shape.h"

namespace hone {

struct TensorSpec {
  // From its first element to its last.
  int64_t bytes() const {
    int64_t elements = ElementCount(shape);
    if (elements > 0 && !strides.empty()) {
      elements = 1;
      for (size_t i = 0; i < shape.size(); ++i) elements += (shape[i] - 1) * strides[i];
    }
    return elements * SizeOf(dtype);
  }

  // What to draw test data from: `values` if it is set, else the whole of an integer type.
  std::pair<double, double> Range(double float_spread) const {
    if (IsFloat(dtype)) return values.value_or(std::pair(-float_spread, float_spread));
    return values.value_or(std::pair(LowestOf(dtype), HighestOf(dtype)));
  }

  DType dtype = DType::kF32;
  Shape shape;
  std::optional<Quantization> quantization;  // of a result in a quantized type
  std::string name;
  Shape strides;          // in elements; empty if it is dense and row-major
  bool constant = false;  // it is the same in every call
  std::optional<std::pair<double, double>> values;  // the least and greatest that are valid
  absl::string_view values_rule;  // if not empty, other bytes are refused, and this says why
};

}  // namespace hone

#endif  // HONE_KERNELS_CORE_TENSOR_SPEC_H_
