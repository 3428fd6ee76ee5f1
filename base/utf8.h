// Text from outside, made fit for JSON, HTML and the wire.

#ifndef HONE_BASE_UTF8_H_
#define HONE_BASE_UTF8_H_

#include <string>

#include "absl/strings/string_view.h"

namespace hone {

// With U+FFFD for each byte sequence that is not UTF-8.
std::string ValidUtf8(absl::string_view text);

}  // namespace hone

#endif  // HONE_BASE_UTF8_H_
