#include <cmath>
#include <map>

#include "CLI/CLI.hpp"
#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "server/daemon.h"

namespace hone::server {
namespace {

// Such as 4GiB, 1.5 GB or 4096; nothing unless it is from 1 byte to 2^62.
std::optional<int64_t> ParseBytes(const std::string& text) {
  std::map<std::string, double> units = {{"", 1}, {"b", 1}};
  int power = 0;
  for (const std::string prefix : {"k", "m", "g", "t"}) {
    units[prefix] = units[prefix + "i"] = units[prefix + "ib"] = std::pow(1024, ++power);
    units[prefix + "b"] = std::pow(1000, power);
  }
  const std::string number = text.substr(0, text.find_first_not_of("0123456789. "));
  const auto unit = units.find(absl::AsciiStrToLower(text.substr(number.size())));
  double bytes = 0;
  if (unit == units.end() || !absl::SimpleAtod(number, &bytes)) return std::nullopt;
  bytes *= unit->second;
  return bytes >= 1 && bytes <= 0x1p62 ? std::optional(std::llround(bytes)) : std::nullopt;
}

// Declares options, in groups that the help shows apart.
class Flags {
 public:
  Flags(CLI::App& app, const char* group) : app_(app), group_(group) {}

  // An empty value, as an unset shell variable gives, must not turn a check off.
  template <typename Text>
  Flags& Name(const char* name, const char* form, Text& field, const char* help) {
    return Add(name, form, help, absl::StrCat("a value for ", form), [&field](const auto& text) {
      field = text;
      return !text.empty();
    });
  }

  Flags& Word(const char* name, const char* form, std::string& field, const char* help,
              const std::vector<std::string>& words) {
    app_.add_option(name, field, help)
        ->check(CLI::IsMember(words))
        ->option_text(form)
        ->group(group_);
    return *this;
  }

  Flags& Count(const char* name, int64_t& field, const char* help, int64_t least = 1,
               int64_t most = 1'000'000'000) {
    return Add(name, "N", absl::StrCat(help, " (default ", field, ")"),
               absl::StrCat("a whole number from ", least, " to ", most),
               [&field, least, most](const std::string& text) {
                 return absl::SimpleAtoi(text, &field) && field >= least && field <= most;
               });
  }

  Flags& Bytes(const char* name, int64_t& field, const char* help) {
    return Add(name, "SIZE", help, "a size, such as 4096, 500MB or 4GiB",
               [&field](const std::string& text) {
                 field = ParseBytes(text).value_or(0);
                 return field > 0;
               });
  }

  Flags& Switch(const char* name, bool& field, const char* help) {
    app_.add_flag(name, field, help)->group(group_);
    return *this;
  }

 private:
  Flags& Add(const char* name, const char* form, const std::string& help, const std::string& wanted,
             const std::function<bool(const std::string&)>& read) {
    const auto take = [=](const CLI::results_t& texts) {
      if (read(texts.back())) return true;
      throw CLI::ValidationError(name, absl::StrCat("'", texts.back(), "' is not ", wanted));
    };
    app_.add_option(name, CLI::callback_t(take), help)->option_text(form)->group(group_);
    return *this;
  }

  CLI::App& app_;
  const char* const group_;
};

void DeclareOptions(CLI::App& app, DaemonOptions& o) {
  constexpr int64_t kDay = 86'400;
  app.add_option("--cache", o.cache,
                 "The cache file (default $HONE_CACHE, else ~/.cache/hone/cache.db)")
      ->envname("HONE_CACHE")
      ->check([](const std::string& name) { return name.empty() ? "the name is empty" : ""; })
      ->option_text("FILE");
  Flags(app, "Options")
      .Name("--listen", "ADDRESS", o.listen, "HOST:PORT or unix:PATH (default 127.0.0.1:7711)")
      .Switch("--read-only", o.read_only, "Serve from the cache; never tune or change it")
      .Switch("--exit-on-device-failure", o.exit_on_device_failure,
              "Drain and exit with 1 if a failed device's driver gives no new context")
      .Count("--drain-seconds", o.drain_seconds, "Time for running calls after SIGTERM", 0, kDay)
      .Count("--keepalive-seconds", o.keepalive_seconds,
             "Time between pings of a silent TCP client", 1, kDay);
  Flags(app, "Access")
      .Name("--tls-cert", "FILE", o.access.tls_cert, "Serve TLS with this PEM certificate chain")
      .Name("--tls-key", "FILE", o.access.tls_key, "Its private key")
      .Name("--tls-client-ca", "FILE", o.access.tls_client_ca,
            "Admit only clients with a certificate from this CA")
      .Name("--token-file", "FILE", o.access.tokens,
            "Admit only these tokens; a line is query, execute or tune, then a token")
      .Switch("--insecure", o.insecure,
              "Let other machines reach an address that lacks TLS or authentication");
  Flags(app, "Users' kernels")
      .Name("--kernels", "DIR", o.kernels, "Serve the kernels of its T1 files, by their names")
      .Switch("--accept-kernel-source", o.accept_kernel_source,
              "Compile and run any code that a caller with the role tune sends");
  Flags(app, "Limits")
      .Bytes("--max-tensor-bytes", o.limits.tensor_bytes, "Any operand or result (default 16GiB)")
      .Count("--max-rank", o.limits.rank, "Dimensions of any operand or result", 1, kMaxRank)
      .Bytes("--max-resident-bytes", o.limits.resident_bytes,
             "Resident tensors on each device (default 80% of its memory)")
      .Bytes("--max-buffered-bytes", o.max_buffered_bytes,
             "Messages being received, all together (default 8GiB)")
      .Bytes("--max-reply-bytes", o.max_reply_bytes,
             "Results being returned in replies, all together (default 8GiB)")
      .Count("--max-sessions", o.limits.sessions, "Open sessions")
      .Count("--max-requests", o.max_requests, "Requests in flight")
      .Count("--max-queued-jobs", o.limits.queued_jobs, "Sweeps, and as many background jobs")
      .Count("--max-misses", o.limits.misses, "Recorded misses")
      .Count("--max-plans", o.limits.plans, "Compiled plans kept");
  Flags(app, "Monitoring")
      .Name("--metrics", "HOST:PORT", o.metrics, "Serve Prometheus metrics there, at /metrics")
      .Word("--log-level", "LEVEL", o.log_level, "debug, info (default), warning or error",
            {"debug", "info", "warning", "warn", "error"})
      .Word("--log-format", "FORMAT", o.log_format, "text (default), or json for JSON lines",
            {"text", "json"});
  Flags(app, "")
      .Switch("--private", o.is_private, "")
      .Switch("--no-create", o.no_create, "")
      .Switch("--operators", o.operators, "");
}

}  // namespace
}  // namespace hone::server

int main(int argc, char** argv) {
  hone::server::DaemonOptions options;
  CLI::App app("Serves kernels over gRPC, and tunes them for this machine.", "honed");
  app.set_version_flag("--version", "honed " HONE_VERSION);
  app.get_formatter()->column_width(24);
  app.option_defaults()->take_last();
  hone::server::DeclareOptions(app, options);
  app.footer(
      "Example:\n"
      "  honed --listen unix:/tmp/hone.sock &\n"
      "  hone devices --server unix:/tmp/hone.sock");
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }

  const absl::Status status = hone::server::RunDaemon(options);
  if (status.ok()) return 0;
  return absl::IsInvalidArgument(status) ? 2 : 1;
}
