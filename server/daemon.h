// The life of honed, from start to exit.

#ifndef HONE_SERVER_DAEMON_H_
#define HONE_SERVER_DAEMON_H_

#include <cstdint>
#include <string>

#include "absl/status/status.h"
#include "server/access/access.h"
#include "server/engine/options.h"

namespace hone::server {

struct DaemonOptions {
  std::string listen = "127.0.0.1:7711";
  std::string cache;    // empty for the default
  std::string metrics;  // empty for none
  std::string log_level = "info";
  std::string log_format = "text";
  bool read_only = false;
  bool exit_on_device_failure = false;

  AccessFiles access;
  bool insecure = false;  // other machines may reach an address that `access` does not guard

  std::string kernels;  // a folder; empty for none
  bool accept_kernel_source = false;

  EngineLimits limits;
  int64_t max_requests = 1024;
  int64_t max_buffered_bytes = int64_t{8} << 30;
  int64_t max_reply_bytes = int64_t{8} << 30;
  int64_t drain_seconds = 10;
  int64_t keepalive_seconds = 60;

  // Serves the socket that is standard input instead of listening, and ends when that closes.
  bool is_private = false;

  // If the cache does not exist, says so, and uses an empty one that ends with the daemon.
  bool no_create = false;

  // Only writes a ListOperatorsResponse to standard output, for the help of `hone`.
  bool operators = false;
};

// Serves until SIGTERM or SIGINT, or says on standard error why it cannot go on. Call it before any
// thread starts. If a call cannot be stopped by the drain's deadline, it ends the process.
absl::Status RunDaemon(const DaemonOptions& options);

}  // namespace hone::server

#endif  // HONE_SERVER_DAEMON_H_
