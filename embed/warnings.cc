// The engine logs through spdlog's default logger, which in a user's program is theirs. So this
// library defines the function that fetches that logger for itself, and does not export it.

#include <spdlog/sinks/base_sink.h>
#include <spdlog/spdlog.h>

#include <cstdio>
#include <mutex>

#include "hone/engine.h"

namespace hone::engine {
namespace {

class WarningSink : public spdlog::sinks::base_sink<std::mutex> {
 public:
  void SetHandler(std::function<void(const std::string&)> handler) {
    const std::lock_guard lock(mutex_);
    handler_ = std::move(handler);
  }

 private:
  void sink_it_(const spdlog::details::log_msg& message) override {
    const std::string text(message.payload.begin(), message.payload.end());
    if (handler_) return handler_(text);
    std::fprintf(stderr, "hone: %s\n", text.c_str());
  }
  void flush_() override {}

  std::function<void(const std::string&)> handler_;
};

struct Warnings {
  Warnings() { logger.set_level(spdlog::level::warn); }

  const std::shared_ptr<WarningSink> sink = std::make_shared<WarningSink>();
  spdlog::logger logger{"hone", sink};
};

// Never destroyed, since an engine may outlive every other static object.
Warnings& TheWarnings() {
  static Warnings& warnings = *new Warnings;
  return warnings;
}

}  // namespace

void SetWarningHandler(std::function<void(const std::string&)> handler) {
  TheWarnings().sink->SetHandler(std::move(handler));
}

}  // namespace hone::engine

spdlog::logger* spdlog::default_logger_raw() { return &hone::engine::TheWarnings().logger; }
