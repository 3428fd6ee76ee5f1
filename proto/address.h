// Where a daemon listens, as its clients and its operator write it.

#ifndef HONE_PROTO_ADDRESS_H_
#define HONE_PROTO_ADDRESS_H_

#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace hone::v1 {

struct Address {
  // Reads HOST:PORT, [IPV6]:PORT or unix:PATH.
  static absl::StatusOr<Address> Parse(absl::string_view text);
  std::string ToString() const;

  // As gRPC wants it: a URI, in which a path's punctuation is escaped.
  std::string ToTarget() const;

  bool is_unix() const { return !path.empty(); }

  std::string path;
  std::string host;
  int port = 0;
};

}  // namespace hone::v1

#endif  // HONE_PROTO_ADDRESS_H_
