// Starts another program.

#ifndef HONE_BASE_SPAWN_H_
#define HONE_BASE_SPAWN_H_

#include <fcntl.h>
#include <spawn.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <string>
#include <utility>
#include <vector>

namespace hone {

struct Child {
  static constexpr int kDevNull = -1;

  std::vector<std::string> words;  // the first is a path, or a name to look for in $PATH

  // Pairs of one of its descriptors and the one of ours that it gets there. Of the others it keeps
  // only the standard three.
  std::vector<std::pair<int, int>> descriptors;

  std::vector<std::string> settings;  // NAME=VALUE, in place of our environment's
  int flags = 0;                      // POSIX_SPAWN_SETSID or POSIX_SPAWN_SETPGROUP
};

// Returns 0 or an errno value. The child starts with no signal blocked.
inline int Spawn(Child child, pid_t& pid) {
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  int last = STDERR_FILENO;
  for (const auto& [theirs, ours] : child.descriptors) {
    ours == Child::kDevNull
        ? posix_spawn_file_actions_addopen(&files, theirs, "/dev/null", O_RDWR, 0)
        : posix_spawn_file_actions_adddup2(&files, ours, theirs);
    last = std::max(last, theirs);
  }
  posix_spawn_file_actions_addclosefrom_np(&files, last + 1);

  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t none;
  sigemptyset(&none);
  posix_spawnattr_setsigmask(&attributes, &none);
  posix_spawnattr_setflags(&attributes, child.flags | POSIX_SPAWN_SETSIGMASK);

  std::vector<char*> words, environment;
  for (std::string& word : child.words) words.push_back(word.data());
  for (std::string& setting : child.settings) environment.push_back(setting.data());
  for (char** entry = environ; *entry != nullptr; ++entry) environment.push_back(*entry);
  words.push_back(nullptr);
  environment.push_back(nullptr);
  const int error =
      posix_spawnp(&pid, words[0], &files, &attributes, words.data(), environment.data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  return error;
}

}  // namespace hone

#endif  // HONE_BASE_SPAWN_H_
