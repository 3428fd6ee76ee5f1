// The form of the daemon's log: one line for each event, whatever text it holds.

#ifndef HONE_SERVER_MONITORING_LOGGING_H_
#define HONE_SERVER_MONITORING_LOGGING_H_

#include <optional>
#include <string>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"

namespace hone::server {

enum class LogFormat {
  kText,
  kJson,
  kBare,  // "honed: MESSAGE", for a user's terminal
};

// Sends spdlog's default logger to standard error. `level` is one of spdlog's names.
void StartLogging(LogFormat format, const std::string& level);

// How a call went, for the log and the metrics.
struct EndedCall {
  absl::string_view rpc;  // one of the daemon's own names, never a caller's text
  absl::StatusCode code = absl::StatusCode::kOk;
  std::string error;
  std::optional<double> seconds;  // nothing if it was turned away unread
};

bool WorthLogging(const EndedCall& call);

// `peer` is empty if it is not known.
void LogCall(const EndedCall& call, absl::string_view peer);

}  // namespace hone::server

#endif  // HONE_SERVER_MONITORING_LOGGING_H_
