#include "embed/signal_handlers.h"

#include <dlfcn.h>

#include "absl/strings/match.h"

namespace hone {
namespace {

bool IsADrivers(const struct sigaction& action) {
  Dl_info owner;
  return dladdr(reinterpret_cast<void*>(action.sa_handler), &owner) != 0 &&
         (absl::StrContains(owner.dli_fname, "/libLLVM") ||
          absl::StrContains(owner.dli_fname, "/libpocl"));
}

}  // namespace

SignalHandlersKept::SignalHandlersKept() {
  for (int signal = 1; signal <= SIGSYS; ++signal) sigaction(signal, nullptr, &before_[signal]);
}

SignalHandlersKept::~SignalHandlersKept() {
  for (int signal = 1; signal <= SIGSYS; ++signal) {
    struct sigaction now;
    if (sigaction(signal, nullptr, &now) == 0 && IsADrivers(now)) {
      sigaction(signal, &before_[signal], nullptr);
    }
  }
}

}  // namespace hone
