// The adapter for the KServe names that differ from the operators' own.

#ifndef HONE_SERVER_KSERVE_RELEASED_MODELS_H_
#define HONE_SERVER_KSERVE_RELEASED_MODELS_H_

#include "absl/strings/string_view.h"

namespace hone::server {

// A model that is an operator with a flag set.
struct ModelAlias {
  absl::string_view name, op, flag;
};
inline constexpr ModelAlias kModelAliases[] = {{"log_softmax", "softmax", "log"}};

inline absl::string_view InputName(absl::string_view op, absl::string_view operand) {
  return op == "matmul" && operand == "bias" ? "C" : operand;
}

// Metadata cannot mark an input as optional, and some clients send all that it lists. So it lists
// none that a model has gained.
inline bool IsInMetadata(absl::string_view op, absl::string_view operand) {
  return op != "matmul" || operand == "A" || operand == "B" || operand == "bias";
}

}  // namespace hone::server

#endif  // HONE_SERVER_KSERVE_RELEASED_MODELS_H_
