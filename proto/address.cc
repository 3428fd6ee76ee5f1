#include "proto/address.h"

#include <sys/un.h>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "base/status.h"

namespace hone::v1 {

absl::StatusOr<Address> Address::Parse(absl::string_view text) {
  const absl::Status malformed =
      InvalidArgument("'", text, "' is not an address; write HOST:PORT or unix:PATH");
  Address address;
  if (absl::ConsumePrefix(&text, "unix:")) {
    while (absl::StartsWith(text, "//")) text.remove_prefix(1);
    if (text.empty()) return malformed;
    if (text.size() >= sizeof(sockaddr_un::sun_path)) {
      return InvalidArgument("the socket path ", text, " is over ",
                             sizeof(sockaddr_un::sun_path) - 1, " bytes");
    }
    address.path = std::string(text);
    return address;
  }
  const size_t colon = text.rfind(':');
  if (colon == absl::string_view::npos) return malformed;
  absl::string_view host = text.substr(0, colon);
  const bool bracketed = absl::ConsumePrefix(&host, "[") && absl::ConsumeSuffix(&host, "]");
  if (host.empty() || host.find_first_of(bracketed ? "/" : "/:") != absl::string_view::npos ||
      !absl::SimpleAtoi(text.substr(colon + 1), &address.port) || address.port < 0 ||
      address.port > 65535) {
    return malformed;
  }
  address.host = std::string(host);
  return address;
}

std::string Address::ToString() const {
  if (is_unix()) return "unix:" + path;
  return absl::StrCat(absl::StrContains(host, ':') ? "[" + host + "]" : host, ":", port);
}

std::string Address::ToTarget() const {
  if (!is_unix()) return ToString();
  return absl::StrReplaceAll(ToString(), {{"%", "%25"}, {"?", "%3F"}, {"#", "%23"}});
}

}  // namespace hone::v1
