// How a call went, for the log and the metrics.

#ifndef HONE_SERVER_MONITORING_ENDED_CALL_H_
#define HONE_SERVER_MONITORING_ENDED_CALL_H_

#include <optional>
#include <string>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"

namespace hone::server {

struct EndedCall {
  absl::string_view rpc;  // one of the daemon's own names, never a caller's text
  absl::StatusCode code = absl::StatusCode::kOk;
  std::string error;
  std::optional<double> seconds;  // nothing if it was turned away unread
};

}  // namespace hone::server

#endif  // HONE_SERVER_MONITORING_ENDED_CALL_H_
