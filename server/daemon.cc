#include "server/daemon.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/signalfd.h>
#include <sys/stat.h>

#include <csignal>
#include <cstdlib>
#include <filesystem>

#include "server/claim.h"
#include "server/engine/engine.h"
#include "server/grpc_server.h"
#include "spdlog/sinks/stdout_color_sinks.h"
#include "spdlog/spdlog.h"
#include "status/macros.h"

namespace hone::server {
namespace {

namespace fs = std::filesystem;

constexpr absl::Duration kGrace = absl::Seconds(10);

void StartLogging(const DaemonOptions& options) {
  spdlog::set_default_logger(spdlog::stderr_color_mt("honed"));
  // A private daemon writes to its user's terminal, and its client reports each call's error.
  spdlog::set_pattern(options.is_private ? "honed: %v" : "%Y-%m-%d %H:%M:%S.%e %^%l%$ %v");
  spdlog::set_level(options.is_private ? spdlog::level::err
                                       : spdlog::level::from_str(options.log_level));
}

// Every thread and worker inherits the mask, so the signals arrive only here. That also keeps
// Ctrl-C from killing a worker, which would count against the kernel that it was running.
Descriptor StopSignals() {
  std::signal(SIGPIPE, SIG_IGN);
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGTERM);
  sigaddset(&signals, SIGINT);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  return Descriptor(signalfd(-1, &signals, SFD_CLOEXEC));
}

// Moves the client's socket out of standard input, which workers would inherit.
absl::StatusOr<Descriptor> TakeClientSocket() {
  struct stat input;
  if (fstat(STDIN_FILENO, &input) != 0 || !S_ISSOCK(input.st_mode)) {
    return absl::InvalidArgumentError("--private needs a socket as standard input");
  }
  Descriptor client(fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0));
  dup2(Descriptor(open("/dev/null", O_RDONLY | O_CLOEXEC)).get(), STDIN_FILENO);
  return client;
}

// Empty if the user has no home.
fs::path UserCacheFolder() {
  const auto variable = [](const char* name) {
    return fs::path(std::string(absl::NullSafeStringView(std::getenv(name))));
  };
  if (const fs::path base = variable("XDG_CACHE_HOME"); base.is_absolute()) return base / "hone";
  const fs::path home = variable("HOME");
  return home.empty() ? home : home / ".cache/hone";
}

absl::StatusOr<std::unique_ptr<Engine>> OpenEngine(const DaemonOptions& options) {
  EngineOptions engine{.cache_file = options.cache,
                       .read_only = options.read_only,
                       .long_lived = !options.is_private};
  if (const fs::path folder = UserCacheFolder(); !folder.empty()) {
    engine.tuner.device.program_cache = folder / "programs";
    if (engine.cache_file.empty()) engine.cache_file = folder / "cache.db";
  }
  if (engine.cache_file.empty()) {
    return absl::InvalidArgumentError("HOME is not set, so name a cache file with --cache");
  }
  spdlog::info("hone {}, on the {}cache {}", HONE_VERSION, options.read_only ? "read-only " : "",
               engine.cache_file.string());
  return Engine::Open(std::move(engine));
}

}  // namespace

absl::Status RunDaemon(const DaemonOptions& options) {
  const Descriptor signals = StopSignals();
  StartLogging(options);

  Descriptor client;
  std::optional<v1::Address> address;
  std::unique_ptr<Claim> claim;
  if (options.is_private) {
    HONE_ASSIGN_OR_RETURN(client, TakeClientSocket());
  } else {
    HONE_ASSIGN_OR_RETURN(address, v1::Address::Parse(options.listen));
    HONE_ASSIGN_OR_RETURN(
        claim, Claim::Take(*address, options.insecure ? Reach::kAnyone : Reach::kThisMachine));
  }

  HONE_ASSIGN_OR_RETURN(const auto engine, OpenEngine(options));
  for (const DeviceInfo& device : engine->devices()) {
    spdlog::info("device {}: {}, {}", device.id, device.name, device.driver);
  }
  for (const std::string& note : engine->device_notes()) spdlog::warn("{}", note);

  HONE_ASSIGN_OR_RETURN(const auto server, GrpcServer::Start(*engine, address));
  if (client.valid()) server->Adopt(fcntl(client.get(), F_DUPFD_CLOEXEC, 0));
  if (address) spdlog::info("listening on {}", server->address()->ToString());

  pollfd ends[] = {{signals.get(), POLLIN}, {client.get(), POLLRDHUP}};
  TEMP_FAILURE_RETRY(poll(ends, std::size(ends), -1));

  spdlog::info("stopping");
  engine->Shutdown();
  server->Drain(kGrace);
  return absl::OkStatus();
}

}  // namespace hone::server
