#include "server/grpc_server.h"

#include <atomic>

#include "absl/time/clock.h"
#include "base/status.h"
#include "grpc/support/log.h"
#include "grpcpp/ext/proto_server_reflection_plugin.h"
#include "grpcpp/resource_quota.h"
#include "grpcpp/server_builder.h"
#include "grpcpp/server_posix.h"
#include "server/access/credentials.h"
#include "server/monitoring/health.h"
#include "server/reflection.h"
#include "server/service.h"
#include "spdlog/spdlog.h"

namespace hone::server {
namespace {

// Counts calls from before their handler starts until their reply is written.
class CallCounter final : public grpc::Server::GlobalCallbacks {
 public:
  explicit CallCounter(Admission& admission) : admission_(admission) {}

  void PreSynchronousRequest(grpc::ServerContext*) override { ++running; }
  void PostSynchronousRequest(grpc::ServerContext*) override {
    admission_.EndReply();
    --running;
  }

  static inline std::atomic<int> running = 0;

 private:
  Admission& admission_;
};

// gRPC takes in a whole message before it looks at its size or calls a handler, so a limit on the
// size of one would save nothing. Past the quota it cancels calls instead.
void LimitResources(const DaemonOptions& options, grpc::ServerBuilder& builder) {
  // For health, reflection, and calls that are being refused or are writing their replies.
  constexpr int kSpareThreads = 512;
  grpc::ResourceQuota quota;
  quota.Resize(options.max_buffered_bytes);
  quota.SetMaxThreads(
      static_cast<int>(options.max_requests + options.limits.sessions + kSpareThreads));
  builder.SetResourceQuota(quota);
  builder.SetMaxReceiveMessageSize(-1);
}

// A client whose host or network has gone closes nothing, and its session would never end.
void KeepAlive(const DaemonOptions& options, grpc::ServerBuilder& builder) {
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS,
                             static_cast<int>(options.keepalive_seconds * 1000));
  // An idle gRPC client looks at its connection only every five seconds.
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 20'000);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  // Clients may ping too. By default gRPC hangs up on one that does so twice in five minutes.
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS, 1);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS, 5000);
}

}  // namespace

absl::StatusOr<std::unique_ptr<GrpcServer>> GrpcServer::Start(Engine& engine, Admission& admission,
                                                              std::optional<v1::Address> address,
                                                              const DaemonOptions& options) {
  gpr_set_log_function([](gpr_log_func_args* line) { spdlog::warn("gRPC: {}", line->message); });
  grpc::Server::SetGlobalCallbacks(new CallCounter(admission));
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();

  std::unique_ptr<GrpcServer> self(new GrpcServer(admission));
  self->services_.push_back(MakeService(engine, admission, address ? address->path : ""));
  self->services_.push_back(MakeInferenceService(engine, admission));
  self->services_.push_back(MakeHealthService(admission));
  if (auto relay = MakeReflectionService(self->server_))
    self->services_.push_back(std::move(relay));
  grpc::ServerBuilder builder;
  for (const auto& service : self->services_) builder.RegisterService(service.get());
  LimitResources(options, builder);
  // With the default of two, a steady caller makes gRPC end a thread and start another all the
  // time.
  builder.SetSyncServerOption(grpc::ServerBuilder::MAX_POLLERS, 8);
  if (address && !address->is_unix()) KeepAlive(options, builder);
  std::shared_ptr<grpc::experimental::ExternalConnectionAcceptor> acceptor;
  if (address) {
    acceptor = builder.experimental().AddExternalConnectionAcceptor(
        grpc::ServerBuilder::experimental_type::ExternalConnectionType::FROM_FD,
        MakeCredentials(admission));
  }
  self->server_ = builder.BuildAndStart();
  if (!self->server_) return Unavailable("gRPC cannot start");
  if (!address) return self;

  HONE_ASSIGN_OR_RETURN(std::vector<Descriptor> sockets, Listen(*address));
  self->listener_.emplace(std::move(sockets), address->path, [acceptor](int listening, int fd) {
    grpc::experimental::ExternalConnectionAcceptor::NewConnectionParameters made = {listening, fd};
    acceptor->HandleNewConnection(&made);
  });
  self->address_ = std::move(address);
  return self;
}

void GrpcServer::Adopt(int socket) { grpc::AddInsecureChannelFromFd(server_.get(), socket); }

void GrpcServer::Drain(absl::Time deadline) {
  // Shutdown could do this wait, but it would also spend the whole time on any idle client.
  while (CallCounter::running > admission_.idle_calls() && absl::Now() < deadline)
    absl::SleepFor(absl::Milliseconds(1));
  listener_.reset();
  server_->Shutdown(absl::ToChronoTime(absl::Now() + absl::Milliseconds(100)));
}

}  // namespace hone::server
