#include "client/private_daemon.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstring>
#include <vector>

#include "absl/strings/str_cat.h"

namespace hone::client {
namespace {

// Returns errno, or 0.
int Spawn(std::vector<const char*> words, int input, pid_t* pid) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
  // Whatever a driver prints must stay out of the caller's results.
  posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
  // Ctrl-C must not reach the daemon's workers, where it would look like a kernel's crash.
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t blocked;
  sigemptyset(&blocked);
  posix_spawnattr_setsigmask(&attributes, &blocked);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK);

  words.push_back(nullptr);
  const int error =
      posix_spawnp(pid, words[0], &actions, &attributes, const_cast<char**>(words.data()), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  return error;
}

}  // namespace

absl::StatusOr<std::unique_ptr<PrivateDaemon>> PrivateDaemon::Start(
    const std::filesystem::path& program, const std::filesystem::path& cache) {
  const auto failure = [&](int error) {
    return absl::UnavailableError(
        absl::StrCat("cannot start ", program.string(), ": ", std::strerror(error)));
  };
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) != 0) {
    return failure(errno);
  }
  std::vector<const char*> words = {program.c_str(), "--private"};
  if (!cache.empty()) words.insert(words.end(), {"--cache", cache.c_str()});
  pid_t pid = 0;
  const int error = Spawn(words, ends[1], &pid);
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
