// Text from outside, made fit for JSON, HTML and the wire.

#ifndef HONE_DB_UTF8_H_
#define HONE_DB_UTF8_H_

#include <string>

#include "absl/strings/string_view.h"

namespace hone::db {

// With U+FFFD for each byte sequence that is not UTF-8.
std::string ValidUtf8(absl::string_view text);

}  // namespace hone::db

#endif  // HONE_DB_UTF8_H_
