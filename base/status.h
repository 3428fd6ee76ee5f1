// Making errors and passing them on, in shorter forms than Debian 12's abseil has.

#ifndef HONE_BASE_STATUS_H_
#define HONE_BASE_STATUS_H_

#include <utility>

#include "absl/status/status.h"    // IWYU pragma: export
#include "absl/status/statusor.h"  // IWYU pragma: export
#include "absl/strings/str_cat.h"  // IWYU pragma: export

namespace hone {

// InvalidArgument("--axis is ", axis), and so on.
#define HONE_ERROR(Code) \
  absl::Status Code(const auto&... parts) { return absl::Code##Error(absl::StrCat(parts...)); }
HONE_ERROR(InvalidArgument)
HONE_ERROR(NotFound)
HONE_ERROR(FailedPrecondition)
HONE_ERROR(ResourceExhausted)
HONE_ERROR(Unavailable)
HONE_ERROR(DataLoss)
HONE_ERROR(Aborted)
HONE_ERROR(Internal)
#undef HONE_ERROR

}  // namespace hone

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

#endif  // HONE_BASE_STATUS_H_
