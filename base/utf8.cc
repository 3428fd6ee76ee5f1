#include "base/utf8.h"

#include <nlohmann/json.hpp>

namespace hone {

std::string ValidUtf8(absl::string_view text) {
  using nlohmann::json;
  return json::parse(json(std::string(text)).dump(-1, ' ', false, json::error_handler_t::replace));
}

}  // namespace hone
