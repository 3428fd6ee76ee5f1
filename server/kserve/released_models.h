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

}  // namespace hone::server

#endif  // HONE_SERVER_KSERVE_RELEASED_MODELS_H_
