// Keeps the host's signal handlers while OpenCL drivers start.

#ifndef HONE_EMBED_SIGNAL_HANDLERS_H_
#define HONE_EMBED_SIGNAL_HANDLERS_H_

#include <array>
#include <csignal>

namespace hone {

// As PoCL starts it takes SIGFPE, and the LLVM inside it takes SIGINT, SIGTERM, SIGUSR1 and a dozen
// more. When this object ends, each signal that they took has the
// handler that it had before. What the host's own threads set meanwhile stays.
class SignalHandlersKept {
 public:
  SignalHandlersKept();
  SignalHandlersKept(const SignalHandlersKept&) = delete;
  SignalHandlersKept& operator=(const SignalHandlersKept&) = delete;
  ~SignalHandlersKept();

 private:
  std::array<struct sigaction, SIGSYS + 1> before_ = {};
};

}  // namespace hone

#endif  // HONE_EMBED_SIGNAL_HANDLERS_H_
