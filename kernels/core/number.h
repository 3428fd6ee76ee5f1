// Real-valued options, which kernels take as f32.

#ifndef HONE_KERNELS_CORE_NUMBER_H_
#define HONE_KERNELS_CORE_NUMBER_H_

#include <charconv>
#include <cmath>
#include <limits>
#include <string>

#include "base/status.h"

namespace hone {

// The shortest text that reads back as the same double.
inline std::string FormatNumber(double value) {
  char text[32];
  return {text, std::to_chars(text, text + sizeof text, value).ptr};
}

inline absl::Status CheckFinite(absl::string_view name, double value) {
  if (std::abs(value) <= std::numeric_limits<float>::max()) return absl::OkStatus();
  return InvalidArgument(name, " is ", FormatNumber(value), ", but it must be finite in f32");
}

}  // namespace hone

#endif  // HONE_KERNELS_CORE_NUMBER_H_
