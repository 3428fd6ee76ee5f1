#include "client/private_daemon.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "base/spawn.h"
#include "base/status.h"

namespace hone::client {

absl::StatusOr<std::unique_ptr<PrivateDaemon>> PrivateDaemon::Start(
    const std::filesystem::path& program, const std::filesystem::path& cache) {
  const auto failure = [&](int error) {
    return Unavailable("cannot start ", program.string(), ": ", std::strerror(error));
  };
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) != 0) {
    return failure(errno);
  }
  // Whatever a driver prints must stay out of the caller's results. Ctrl-C must not reach the
  // daemon's workers, where it would look like a kernel's crash.
  Child child = {.words = {program, "--private"},
                 .descriptors = {{STDIN_FILENO, ends[1]}, {STDOUT_FILENO, STDERR_FILENO}},
                 .flags = POSIX_SPAWN_SETSID};
  if (!cache.empty()) child.words.insert(child.words.end(), {"--cache", cache});
  pid_t pid = 0;
  const int error = Spawn(std::move(child), pid);
  close(ends[1]);
  if (error != 0) {
    close(ends[0]);
    return failure(error);
  }
  return std::unique_ptr<PrivateDaemon>(new PrivateDaemon(pid, ends[0]));
}

PrivateDaemon::~PrivateDaemon() {
  // Closing alone would not do while a duplicate is open.
  shutdown(socket_, SHUT_RDWR);
  close(socket_);
  TEMP_FAILURE_RETRY(waitpid(pid_, nullptr, 0));
}

int PrivateDaemon::DuplicateSocket() const { return fcntl(socket_, F_DUPFD_CLOEXEC, 0); }

}  // namespace hone::client
