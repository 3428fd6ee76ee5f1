// Early returns for absl::Status, which Debian 12's abseil lacks.

#ifndef HONE_BASE_STATUS_MACROS_H_
#define HONE_BASE_STATUS_MACROS_H_

#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

#define HONE_RETURN_IF_ERROR(...)                                                        \
  do {                                                                                   \
    if (absl::Status hone_status = (__VA_ARGS__); !hone_status.ok()) return hone_status; \
  } while (false)

// HONE_ASSIGN_OR_RETURN(auto value, MakeValue());
#define HONE_ASSIGN_OR_RETURN(target, ...) \
  HONE_ASSIGN_OR_RETURN_VIA(HONE_PASTE(hone_result_, __COUNTER__), target, __VA_ARGS__)

#define HONE_ASSIGN_OR_RETURN_VIA(result, target, ...) \
  auto result = (__VA_ARGS__);                         \
  if (!result.ok()) return std::move(result).status(); \
  target = *std::move(result)
#define HONE_PASTE(a, b) HONE_PASTE_EXPANDED(a, b)
#define HONE_PASTE_EXPANDED(a, b) a##b

#endif  // HONE_BASE_STATUS_MACROS_H_
