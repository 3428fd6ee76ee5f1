// A honed that serves one process and ends with it.

#ifndef HONE_CLIENT_PRIVATE_DAEMON_H_
#define HONE_CLIENT_PRIVATE_DAEMON_H_

#include <sys/types.h>

#include <filesystem>
#include <memory>

#include "absl/status/statusor.h"

namespace hone::client {

// The two talk over a socket pair, so there is no address to race for and no file to clean up, and
// the daemon sees the hang-up however this process ends. It shares this process's standard error.
class PrivateDaemon {
 public:
  // Returns without waiting for the daemon to be ready. An empty `cache` is the daemon's default.
  static absl::StatusOr<std::unique_ptr<PrivateDaemon>> Start(const std::filesystem::path& program,
                                                              const std::filesystem::path& cache);
  PrivateDaemon(const PrivateDaemon&) = delete;
  PrivateDaemon& operator=(const PrivateDaemon&) = delete;

  // Hangs up, and waits for the daemon to exit.
  ~PrivateDaemon();

  // A new non-blocking descriptor of the connection, which the caller owns.
  int DuplicateSocket() const;

 private:
  PrivateDaemon(pid_t pid, int socket) : pid_(pid), socket_(socket) {}

  pid_t pid_;
  int socket_;
};

}  // namespace hone::client

#endif  // HONE_CLIENT_PRIVATE_DAEMON_H_
