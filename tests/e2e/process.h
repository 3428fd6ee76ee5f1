// A built program, running as a child of the test.

#ifndef HONE_TESTS_E2E_PROCESS_H_
#define HONE_TESTS_E2E_PROCESS_H_

#include <sys/types.h>

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "tests/client/scratch.h"

namespace hone::testing {

using Words = std::vector<std::string>;

struct Exit {
  int code = 0;  // or minus the signal that ended it
  std::string out;
  std::string err;
};

// Killed, with its process group, when the object goes.
class Process {
 public:
  // words[0] is a program in build/bin. It runs in the scratch folder, which is also its home.
  // `environment` holds NAME=VALUE; of the test's own variables, hone's are not passed on.
  Process(const Scratch& scratch, Words words, Words environment);
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  pid_t pid() const { return pid_; }
  bool running();
  std::string err() const;  // so far

  // Kills it if it has not ended in a few minutes.
  Exit Wait();
  Exit Stop(int signal);

 private:
  const Scratch& scratch_;
  std::string log_;
  pid_t pid_ = 0;
  std::optional<int> status_;
};

// Whether `condition` came to hold within a few minutes.
bool Eventually(const std::function<bool()>& condition);

// The live processes that `parent` started, at any depth.
std::vector<pid_t> Descendants(pid_t parent);
bool IsAlive(pid_t pid);

}  // namespace hone::testing

#endif  // HONE_TESTS_E2E_PROCESS_H_
