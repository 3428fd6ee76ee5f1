#include "tests/e2e/process.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <csignal>
#include <thread>

namespace hone::testing {
namespace {

namespace fs = std::filesystem;

std::vector<char*> Pointers(Words& words) {
  std::vector<char*> pointers;
  for (std::string& word : words) pointers.push_back(word.data());
  pointers.push_back(nullptr);
  return pointers;
}

}  // namespace

Process::Process(const Scratch& scratch, Words words, Words environment) : scratch_(scratch) {
  static std::atomic<int> count = 0;
  log_ = "process-" + std::to_string(count++);
  const std::string out = scratch.Path(log_ + ".out"), err = scratch.Path(log_ + ".err");
  words[0] = fs::read_symlink("/proc/self/exe").replace_filename(words[0]);
  // The first setting of a name is the one that counts.
  environment.push_back("HOME=" + scratch.folder());
  environment.push_back("HONE_LEASE_DIR=" + scratch.Path("leases"));
  environment.push_back("HONE_IGNORE_NOISE=1");
  for (char** variable = environ; *variable != nullptr; ++variable) {
    const std::string text = *variable;
    if (!text.starts_with("HONE_") && !text.starts_with("XDG_")) environment.push_back(text);
  }
  const std::vector<char*> argv = Pointers(words), envp = Pointers(environment);

  pid_ = fork();
  if (pid_ < 0) std::abort();
  if (pid_ > 0) return;
  setpgid(0, 0);
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  prctl(PR_CAPBSET_DROP, CAP_DAC_OVERRIDE);  // so that permissions bind root too
  std::signal(SIGINT, SIG_DFL);              // a shell ignores it for its background jobs
  dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
  dup2(open(out.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600), STDOUT_FILENO);
  dup2(open(err.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600), STDERR_FILENO);
  if (chdir(scratch.folder().c_str()) == 0) execve(argv[0], argv.data(), envp.data());
  _exit(127);
}

Process::~Process() {
  if (!running()) return;
  kill(-pid_, SIGKILL);
  Stop(SIGKILL);
}

bool Process::running() {
  if (int status; !status_ && waitpid(pid_, &status, WNOHANG) == pid_) status_ = status;
  return !status_;
}

std::string Process::err() const { return scratch_.Read(log_ + ".err"); }

Exit Process::Wait() {
  if (!Eventually([&] { return !running(); })) return Stop(SIGKILL);
  return {WIFEXITED(*status_) ? WEXITSTATUS(*status_) : -WTERMSIG(*status_),
          scratch_.Read(log_ + ".out"), err()};
}

Exit Process::Stop(int signal) {
  if (running()) kill(pid_, signal);
  return Wait();
}

bool Eventually(const std::function<bool()>& condition) {
  using std::chrono::steady_clock;
  const auto deadline = steady_clock::now() + std::chrono::minutes(3);
  while (!condition()) {
    if (steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(3));
  }
  return true;
}

std::vector<pid_t> Descendants(pid_t parent) {
  std::vector<pid_t> found;
  std::error_code gone;
  for (fs::directory_iterator thread("/proc/" + std::to_string(parent) + "/task", gone), end;
       thread != end; thread.increment(gone)) {
    std::ifstream children(thread->path() / "children");
    for (pid_t child; children >> child;) {
      if (IsAlive(child)) found.push_back(child);
      for (pid_t descendant : Descendants(child)) found.push_back(descendant);
    }
  }
  return found;
}

// A zombie has no program.
bool IsAlive(pid_t pid) {
  std::error_code gone;
  return !fs::read_symlink("/proc/" + std::to_string(pid) + "/exe", gone).empty();
}

}  // namespace hone::testing
