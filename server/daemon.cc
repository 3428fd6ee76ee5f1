#include "server/daemon.h"

#include <fcntl.h>
#include <malloc.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/stat.h>

#include <csignal>
#include <iostream>
#include <thread>

#include "absl/cleanup/cleanup.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/clock.h"
#include "base/status.h"
#include "base/utf8.h"
#include "kernels/custom/library.h"
#include "server/access/admission.h"
#include "server/address_lock.h"
#include "server/engine/engine.h"
#include "server/engine/options.h"
#include "server/grpc_server.h"
#include "server/handlers/problem_messages.h"
#include "server/monitoring/logging.h"
#include "server/monitoring/metrics.h"
#include "spdlog/spdlog.h"

namespace hone::server {
namespace {

// Every thread and worker inherits the mask, so the signals arrive only here. That also keeps
// Ctrl-C from killing a worker, which would count against the kernel that it was running.
Descriptor StopSignals() {
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);  // a limit on file size is one more kind of full disk
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGTERM);
  sigaddset(&signals, SIGINT);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  return Descriptor(signalfd(-1, &signals, SFD_CLOEXEC));
}

// Each connection and each region of shared memory takes one.
void AllowManyDescriptors() {
  rlimit limit;
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

// Moves the client's socket out of standard input, which workers would inherit.
absl::StatusOr<Descriptor> TakeClientSocket() {
  struct stat input;
  if (fstat(STDIN_FILENO, &input) != 0 || !S_ISSOCK(input.st_mode)) {
    return InvalidArgument("--private needs a socket as standard input");
  }
  Descriptor client(fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0));
  dup2(Descriptor(open("/dev/null", O_RDONLY | O_CLOEXEC)).get(), STDIN_FILENO);
  return client;
}

bool CanWrite(const std::filesystem::path& cache) {
  std::error_code absent;
  const std::filesystem::path file = std::filesystem::canonical(cache, absent);
  return absent ||
         (access(file.c_str(), W_OK) == 0 && access(file.parent_path().c_str(), W_OK) == 0);
}

// `stand_in` becomes the folder of a cache that stands in for a missing one, if there is such.
absl::StatusOr<std::unique_ptr<Engine>> OpenEngine(const DaemonOptions& options, Metrics* metrics,
                                                   std::string& stand_in) {
  EngineOptions engine{.cache_file = options.cache,
                       .read_only = options.read_only,
                       .long_lived = !options.is_private,
                       .accepts_source = options.is_private || options.accept_kernel_source,
                       .limits = options.limits};
  if (!options.kernels.empty()) HONE_RETURN_IF_ERROR(custom::ServeFolder(options.kernels));
  if (metrics) {
    engine.on_served = std::bind_front(&Metrics::CountRun, metrics);
    engine.tuner.on_trial = std::bind_front(&Metrics::CountTrial, metrics);
  }
  UseUserFolder(engine);
  if (engine.cache_file.empty()) {
    return InvalidArgument("HOME is not set, so name a cache file with --cache");
  }
  if (options.is_private && !CanWrite(engine.cache_file)) engine.read_only = true;
  if (std::error_code error; options.no_create && !exists(engine.cache_file, error)) {
    spdlog::warn("the cache {} does not exist, so it has nothing in it",
                 engine.cache_file.string());
    stand_in = std::filesystem::temp_directory_path(error) / "hone-XXXXXX";
    if (!mkdtemp(stand_in.data())) return absl::ErrnoToStatus(errno, stand_in);
    engine.cache_file = stand_in + "/empty.db";
  }
  spdlog::info("hone {}, on the {}cache {}", HONE_VERSION, engine.read_only ? "read-only " : "",
               engine.cache_file.string());
  return Engine::Open(std::move(engine));
}

absl::StatusOr<std::unique_ptr<AddressLock>> LockForCalls(const v1::Address& address,
                                                          const Access& access, bool insecure) {
  const char* danger =
      "that needs TLS (--tls-cert and --tls-key) and authentication (--token-file "
      "or --tls-client-ca). Pass --insecure if you trust the network";
  return AddressLock::Take(address, insecure || access.fit_for_a_network() ? "" : danger);
}

absl::StatusOr<std::optional<v1::Address>> MetricsAddress(const DaemonOptions& options) {
  if (options.metrics.empty()) return std::nullopt;
  const absl::StatusOr<v1::Address> address = v1::Address::Parse(options.metrics);
  if (!address.ok() || address->is_unix()) {
    return InvalidArgument("--metrics: '" + options.metrics + "' is not HOST:PORT");
  }
  const char* danger =
      "--metrics has neither TLS nor authentication. Pass --insecure if you trust the network";
  HONE_RETURN_IF_ERROR(AddressLock::Take(*address, options.insecure ? "" : danger).status());
  return *address;
}

// Meanwhile gives free memory back to the system. Otherwise each of the allocator's arenas keeps
// the most that it has ever held, and under steady load the daemon goes on growing.
absl::Status AwaitEnd(const Descriptor& signals, const Descriptor& client, const Engine& engine,
                      const Access& access, const DaemonOptions& options) {
  constexpr int kRoundMilliseconds = 5000;
  pollfd ends[] = {{signals.get(), POLLIN}, {client.get(), POLLRDHUP}};
  for (std::string logged; poll(ends, std::size(ends), 0) <= 0;
       poll(ends, std::size(ends), kRoundMilliseconds)) {
    std::string lapse =
        v1::DateFault(options.access.tls_cert, access.identity().certificates, v1::PemKind::kChain);
    if (lapse.empty())
      lapse = v1::DateFault(options.access.tls_client_ca, access.client_ca(),
                            v1::PemKind::kAuthorities);
    if (lapse != std::exchange(logged, lapse) && !lapse.empty())
      spdlog::error("{}, so clients cannot connect", lapse);
    malloc_trim(0);
    if (!options.exit_on_device_failure) continue;
    if (const std::vector<std::string> down = engine.DevicesDown(); !down.empty()) {
      return Aborted(down[0] + " has failed, and only a new process can use it again");
    }
  }
  return absl::OkStatus();
}

// A kernel cannot be stopped, nor can a driver that hangs. The cache is safe from any sudden end.
void ExitBy(absl::Time deadline, int code) {
  std::thread([deadline, code] {
    absl::SleepFor(deadline - absl::Now());
    spdlog::warn("work that cannot be cancelled outlasted --drain-seconds, and is abandoned");
    std::_Exit(code);
  }).detach();
}

absl::Status ServeUntilStopped(const DaemonOptions& options, const Descriptor& signals) {
  HONE_ASSIGN_OR_RETURN(Access access, Access::Load(options.access));
  Descriptor client;
  std::optional<v1::Address> address;
  std::unique_ptr<AddressLock> address_lock;
  if (options.is_private) {
    HONE_ASSIGN_OR_RETURN(client, TakeClientSocket());
  } else {
    HONE_ASSIGN_OR_RETURN(address, v1::Address::Parse(options.listen));
    HONE_ASSIGN_OR_RETURN(address_lock, LockForCalls(*address, access, options.insecure));
  }
  HONE_ASSIGN_OR_RETURN(std::optional<v1::Address> metrics_address, MetricsAddress(options));

  const auto metrics = metrics_address ? std::make_unique<Metrics>() : nullptr;
  std::string stand_in;
  const absl::Cleanup tidy = [&] {
    if (std::error_code ignored; !stand_in.empty()) std::filesystem::remove_all(stand_in, ignored);
  };
  HONE_ASSIGN_OR_RETURN(const auto engine, OpenEngine(options, metrics.get(), stand_in));
  // From here on, a private daemon's client reports what goes wrong.
  if (options.is_private) spdlog::set_level(spdlog::level::err);
  for (const DeviceInfo& device : engine->devices(/*probed=*/false)) {
    spdlog::info("device {}: {}, {}", device.id, device.name, device.driver);
  }
  for (const std::string& note : engine->device_notes()) spdlog::warn("{}", note);
  const std::vector<std::string> kernels = custom::ServedNames();
  for (const std::string& name : kernels) spdlog::info("kernel {}", name);
  if (!options.kernels.empty() && kernels.empty())
    spdlog::warn("{} has no T1 file", options.kernels);
  if (options.accept_kernel_source) {
    spdlog::warn("{} can run any code as this user",
                 access.uses_tokens() ? "whoever has the role tune" : "whoever can connect");
  }

  Admission admission(std::move(access), options.max_requests, options.max_reply_bytes,
                      metrics.get());
  MetricsPage page;
  if (metrics) {
    HONE_ASSIGN_OR_RETURN(page, metrics->Publish(*metrics_address, *engine, admission));
    spdlog::info("metrics at http://{}/metrics", metrics_address->ToString());
  }
  HONE_ASSIGN_OR_RETURN(const auto server, GrpcServer::Start(*engine, admission, address, options));
  if (client.valid()) server->Adopt(fcntl(client.get(), F_DUPFD_CLOEXEC, 0));
  if (address) spdlog::info("listening on {}", server->address()->ToString());

  absl::Status ended = AwaitEnd(signals, client, *engine, admission.access(), options);

  admission.RefuseNewCalls();
  spdlog::info("stopping");
  const absl::Time deadline = absl::Now() + absl::Seconds(options.drain_seconds);
  constexpr absl::Duration kTimeToTidyUp = absl::Seconds(3);
  ExitBy(deadline + kTimeToTidyUp, ended.ok() ? 0 : 1);
  engine->Shutdown();
  server->Drain(deadline);
  return ended;
}

}  // namespace

absl::Status RunDaemon(const DaemonOptions& options) {
  if (options.operators) {
    DescribeOperators().SerializeToFileDescriptor(STDOUT_FILENO);
    return absl::OkStatus();
  }
  // Debian's abseil keeps a graph of every lock, which takes a tenth of gRPC's time.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  const Descriptor signals = StopSignals();
  AllowManyDescriptors();
  // By default there are eight for each core, and trimming leaves the end of each alone.
  mallopt(M_ARENA_MAX, static_cast<int>(std::thread::hardware_concurrency()));
  // A private daemon writes to its user's terminal.
  const bool json = options.log_format == "json";
  StartLogging(options.is_private ? LogFormat::kBare
               : json             ? LogFormat::kJson
                                  : LogFormat::kText,
               options.is_private ? "warning" : options.log_level);

  absl::Status status = ServeUntilStopped(options, signals);
  if (status.ok()) return status;
  if (json) {
    spdlog::error("{}", std::string(status.message()));
  } else {
    std::cerr << "honed: " << Printable(status.message()) << "\n";
  }
  return status;
}

}  // namespace hone::server
