#include "server/monitoring/logging.h"

#include <cmath>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "absl/time/time.h"
#include "base/utf8.h"
#include "nlohmann/json.hpp"
#include "spdlog/sinks/stdout_sinks.h"
#include "spdlog/spdlog.h"

namespace hone::server {
namespace {

using LogFields = nlohmann::ordered_json;

// spdlog's messages have no fields, but it formats each one on the thread that logs it.
thread_local const LogFields* fields_of_message = nullptr;

class LineFormatter final : public spdlog::formatter {
 public:
  explicit LineFormatter(LogFormat format) : format_(format) {}

  void format(const spdlog::details::log_msg& event, spdlog::memory_buf_t& out) override {
    const std::string line = absl::StrReplaceAll(Printable(LineOf(event)), {{"\n", "\\n"}}) + "\n";
    out.append(line.data(), line.data() + line.size());
  }

  std::unique_ptr<spdlog::formatter> clone() const override {
    return std::make_unique<LineFormatter>(format_);
  }

 private:
  std::string LineOf(const spdlog::details::log_msg& event) const {
    const std::string message(event.payload.begin(), event.payload.end());
    if (format_ == LogFormat::kBare) return "honed: " + message;
    const absl::Time time = absl::FromChrono(event.time);
    const char* const level = spdlog::level::to_string_view(event.level).data();
    if (format_ == LogFormat::kText) {
      return absl::StrFormat("%s %s %s",
                             absl::FormatTime("%Y-%m-%d %H:%M:%E3S", time, absl::LocalTimeZone()),
                             level, message);
    }
    LogFields object = {
        {"time", absl::FormatTime("%Y-%m-%dT%H:%M:%E3SZ", time, absl::UTCTimeZone())},
        {"level", level},
        {"message", message}};
    if (fields_of_message) object.update(*fields_of_message);
    return object.dump(-1, ' ', false, LogFields::error_handler_t::replace);
  }

  const LogFormat format_;
};

spdlog::level::level_enum LevelOf(const EndedCall& call) {
  using enum absl::StatusCode;
  if (call.code == kOk) return spdlog::level::debug;
  const bool callers_doing =
      call.code != kInternal && call.code != kAborted && call.code != kDataLoss;
  return callers_doing ? spdlog::level::info : spdlog::level::warn;
}

}  // namespace

void StartLogging(LogFormat format, const std::string& level) {
  spdlog::set_default_logger(spdlog::stderr_logger_mt("honed"));
  spdlog::set_formatter(std::make_unique<LineFormatter>(format));
  spdlog::set_level(spdlog::level::from_str(level));
}

bool WorthLogging(const EndedCall& call) { return spdlog::should_log(LevelOf(call)); }

void LogCall(const EndedCall& call, absl::string_view peer) {
  const std::string code = absl::StatusCodeToString(call.code);
  std::string message(call.rpc);
  LogFields fields = {{"rpc", message}, {"code", code}};
  if (!peer.empty()) {
    fields["peer"] = std::string(peer);
    absl::StrAppendFormat(&message, " from %s", peer);
  }
  absl::StrAppendFormat(&message, " ended with %s", code);
  if (call.seconds) {
    fields["duration_ms"] = std::round(*call.seconds * 1e6) / 1e3;
    absl::StrAppendFormat(&message, " after %.2f ms", *call.seconds * 1e3);
  }
  if (!call.error.empty()) {
    fields["error"] = call.error;
    absl::StrAppendFormat(&message, ": %s", call.error);
  }
  fields_of_message = &fields;
  const absl::Cleanup detach = [] { fields_of_message = nullptr; };
  spdlog::log(LevelOf(call), "{}", message);
}

}  // namespace hone::server
