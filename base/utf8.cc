#include "base/utf8.h"

#include <nlohmann/json.hpp>

#include "absl/strings/str_format.h"

namespace hone {

std::string ValidUtf8(absl::string_view text) {
  using nlohmann::json;
  return json::parse(json(std::string(text)).dump(-1, ' ', false, json::error_handler_t::replace));
}

std::string Printable(absl::string_view text) {
  std::string shown;
  for (const unsigned char c : ValidUtf8(text)) {
    // U+0080 to U+009F are the byte C2, and then their own number.
    const bool is_c1 = c < 0xA0 && shown.ends_with('\xC2');
    if (is_c1) shown.pop_back();
    const bool is_control = is_c1 || c == 0x7F || (c < ' ' && c != '\n');
    shown += is_control ? absl::StrFormat("\\u%04x", c) : std::string(1, static_cast<char>(c));
  }
  return shown;
}

}  // namespace hone
