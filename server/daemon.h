// The life of honed, from start to exit.

#ifndef HONE_SERVER_DAEMON_H_
#define HONE_SERVER_DAEMON_H_

#include <string>

#include "absl/status/status.h"

namespace hone::server {

struct DaemonOptions {
  std::string listen = "127.0.0.1:7711";
  std::string cache;  // empty for the default
  std::string log_level = "info";
  bool read_only = false;
  bool insecure = false;  // `listen` may be reachable from other machines

  // Serves the socket that is standard input instead of listening, and ends when that closes.
  bool is_private = false;
};

// Serves until SIGTERM or SIGINT. Call it before any thread starts.
absl::Status RunDaemon(const DaemonOptions& options);

}  // namespace hone::server

#endif  // HONE_SERVER_DAEMON_H_
