// Words and figures as the report prints them.

#ifndef HONE_SERVER_ENGINE_REPORT_TEXT_H_
#define HONE_SERVER_ENGINE_REPORT_TEXT_H_

#include <string>

#include "absl/strings/string_view.h"

namespace hone::report {

// Safe as the content of an element or of a quoted attribute.
std::string Escape(absl::string_view text);

// "12.3 µs", "1.50 ms"; a dash for 0.
std::string Time(double microseconds);

// "41.2 GB/s" for the unit "B/s".
std::string Rate(double per_second, absl::string_view unit);

}  // namespace hone::report

#endif  // HONE_SERVER_ENGINE_REPORT_TEXT_H_
