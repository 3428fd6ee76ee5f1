// Text from outside, made fit for JSON, HTML, the wire and terminals.

#ifndef HONE_BASE_UTF8_H_
#define HONE_BASE_UTF8_H_

#include <string>

#include "absl/strings/string_view.h"

namespace hone {

// With U+FFFD for each byte sequence that is not UTF-8.
std::string ValidUtf8(absl::string_view text);

// The same, and each control character but the line feed is written as JSON escapes it: \u001b.
std::string Printable(absl::string_view text);

}  // namespace hone

#endif  // HONE_BASE_UTF8_H_
