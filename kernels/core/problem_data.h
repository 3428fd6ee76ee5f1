// The problem that a caller's tensors pose, and the dtypes that they must take for it.

#ifndef HONE_KERNELS_CORE_PROBLEM_DATA_H_
#define HONE_KERNELS_CORE_PROBLEM_DATA_H_

#include <variant>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "kernels/core/problem.h"

namespace hone {

struct GivenTensor {
  absl::string_view operand;  // in any letter case; empty for the one after the last
  Shape shape;
  // Unknown; the dtype that it has; or NumPy's name for a type that the caller will convert.
  std::variant<std::monostate, DType, absl::string_view> type;
  absl::string_view label;  // for errors, such as its file's name; empty for the operand's
  bool resident = false;    // so it is constant, unless the spec says otherwise
};

// `tensors` are in the operator's order. Unless the spec has a dtype, the required operands settle
// it and must agree, and the optional ones follow.
absl::StatusOr<Problem> ProblemOnData(ProblemSpec spec, absl::Span<const GivenTensor> tensors);

// Refuses real data of a quantized type with no scale, which a default would silently misread.
absl::Status CheckMeaning(const Problem& problem);

// A quantized type's elements also serve as the plain integers that they are stored in.
bool ServesAs(DType held, DType wanted);

}  // namespace hone

#endif  // HONE_KERNELS_CORE_PROBLEM_DATA_H_
