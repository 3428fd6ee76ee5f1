#include "server/grpc_server.h"

#include <sys/stat.h>

#include <atomic>
#include <new>

#include "absl/functional/function_ref.h"
#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "grpc/support/log.h"
#include "grpcpp/ext/proto_server_reflection_plugin.h"
#include "grpcpp/health_check_service_interface.h"
#include "grpcpp/server.h"
#include "grpcpp/server_builder.h"
#include "grpcpp/server_posix.h"
#include "hone/v1/service.grpc.pb.h"
#include "server/handlers.h"
#include "spdlog/spdlog.h"

namespace hone::server {
namespace {

// gRPC drops a status whose message passes 8 KiB on the wire, where it escapes what is not ASCII.
std::string FitForStatus(absl::string_view message) {
  int room = 7000;
  for (size_t i = 0; i < message.size(); ++i) {
    room -= absl::ascii_isprint(message[i]) && message[i] != '%' ? 1 : 3;
    const bool starts_character = (message[i] & 0xC0) != 0x80;
    if (room < (starts_character ? 0 : -9)) return absl::StrCat(message.substr(0, i), "...");
  }
  return std::string(message);
}

// Counts calls from before their handler starts until their reply is written.
class CallCounter final : public grpc::Server::GlobalCallbacks {
 public:
  void PreSynchronousRequest(grpc::ServerContext*) override { ++running; }
  void PostSynchronousRequest(grpc::ServerContext*) override { --running; }

  static inline std::atomic<int> running = 0;
};

}  // namespace

class Service final : public v1::Hone::Service {
 public:
  explicit Service(Engine& engine) : engine_(engine) {}

  void RefuseNewCalls() { stopping_ = true; }

#define HONE_UNARY_RPC(Name)                                                                \
  grpc::Status Name(grpc::ServerContext* context, const v1::Name##Request* request,         \
                    v1::Name##Response* reply) override {                                   \
    return Serve(#Name, *context, [&](Handlers& h) { return h.Handle(*request, *reply); }); \
  }
#define HONE_STREAMING_RPC(Name)                                                                 \
  grpc::Status Name(grpc::ServerContext* context, const v1::Name##Request* request,              \
                    grpc::ServerWriter<v1::Name##Response>* writer) override {                   \
    const auto send = [&](const v1::Name##Response& message) { return writer->Write(message); }; \
    return Serve(#Name, *context, [&](Handlers& h) { return h.Handle(*request, send); });        \
  }

  HONE_UNARY_RPC(ListDevices)
  HONE_UNARY_RPC(Explain)
  HONE_UNARY_RPC(ListConfigs)
  HONE_UNARY_RPC(CheckSweep)
  HONE_UNARY_RPC(ListJobs)
  HONE_STREAMING_RPC(WatchJob)
  HONE_UNARY_RPC(ListEntries)
  HONE_UNARY_RPC(GetEntry)
  HONE_UNARY_RPC(EmitSources)
  HONE_UNARY_RPC(ListMisses)
  HONE_STREAMING_RPC(ExportCache)
  HONE_STREAMING_RPC(RenderReport)
  HONE_UNARY_RPC(Execute)
  HONE_UNARY_RPC(Benchmark)
  HONE_STREAMING_RPC(Tune)
  HONE_UNARY_RPC(StartSweep)
  HONE_UNARY_RPC(CancelJob)
  HONE_UNARY_RPC(PinEntry)
  HONE_UNARY_RPC(UnpinEntry)
  HONE_UNARY_RPC(DeleteEntry)
  HONE_UNARY_RPC(PruneCache)
  HONE_UNARY_RPC(ClearMisses)

#undef HONE_UNARY_RPC
#undef HONE_STREAMING_RPC

  grpc::Status ImportCache(grpc::ServerContext* context,
                           grpc::ServerReader<v1::ImportCacheRequest>* reader,
                           v1::ImportCacheResponse* reply) override {
    const auto receive = [&](v1::ImportCacheRequest& message) { return reader->Read(&message); };
    return Serve("ImportCache", *context, [&](Handlers& h) { return h.Handle(receive, *reply); });
  }

 private:
  // Every call passes through here.
  grpc::Status Serve(const char* name, grpc::ServerContext& context,
                     absl::FunctionRef<absl::Status(Handlers&)> handle) {
    if (stopping_) return {grpc::UNAVAILABLE, "it is shutting down"};
    const absl::Time start = absl::Now();
    Handlers handlers(engine_, [&] { return context.IsCancelled(); });
    absl::Status status;
    try {
      status = handle(handlers);
    } catch (const std::bad_alloc&) {
      status = absl::ResourceExhaustedError("the daemon has too little memory for this request");
    }
    const double milliseconds = absl::ToDoubleMilliseconds(absl::Now() - start);
    if (status.ok()) {
      spdlog::debug("{} took {:.2f} ms", name, milliseconds);
      return grpc::Status::OK;
    }
    const std::string message = FitForStatus(status.message());
    spdlog::info("{} from {} ended with {} after {:.2f} ms: {}", name, context.peer(),
                 absl::StatusCodeToString(status.code()), milliseconds,
                 absl::Utf8SafeCEscape(message));
    return {static_cast<grpc::StatusCode>(status.code()), message};
  }

  Engine& engine_;
  std::atomic<bool> stopping_ = false;
};

struct GrpcServer::Parts {
  explicit Parts(Engine& engine) : service(engine) {}

  Service service;
  std::optional<v1::Address> address;
  std::unique_ptr<grpc::Server> server;
};

absl::StatusOr<std::unique_ptr<GrpcServer>> GrpcServer::Start(Engine& engine,
                                                              std::optional<v1::Address> address) {
  gpr_set_log_function([](gpr_log_func_args* line) { spdlog::warn("gRPC: {}", line->message); });
  grpc::Server::SetGlobalCallbacks(new CallCounter);
  grpc::EnableDefaultHealthCheckService(true);
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();

  auto parts = std::make_unique<Parts>(engine);
  grpc::ServerBuilder builder;
  builder.RegisterService(&parts->service);
  builder.SetMaxReceiveMessageSize(-1);
  // Otherwise a second daemon could share the port, and get some of the first one's clients.
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  if (address) {
    builder.AddListeningPort(address->ToTarget(), grpc::InsecureServerCredentials(),
                             &address->port);
  }
  // A socket file is the owner's alone from the moment that it exists.
  const mode_t mask = umask(S_IRWXG | S_IRWXO);
  parts->server = builder.BuildAndStart();
  umask(mask);
  if (!parts->server) {
    return absl::UnavailableError(
        absl::StrCat("cannot listen on ", address ? address->ToString() : "the private socket"));
  }
  parts->server->GetHealthCheckService()->SetServingStatus(v1::Hone::service_full_name(), true);
  parts->address = std::move(address);
  return std::unique_ptr<GrpcServer>(new GrpcServer(std::move(parts)));
}

GrpcServer::GrpcServer(std::unique_ptr<Parts> parts) : parts_(std::move(parts)) {}
GrpcServer::~GrpcServer() = default;

const std::optional<v1::Address>& GrpcServer::address() const { return parts_->address; }

void GrpcServer::Adopt(int socket) { grpc::AddInsecureChannelFromFd(parts_->server.get(), socket); }

void GrpcServer::Drain(absl::Duration grace) {
  parts_->server->GetHealthCheckService()->Shutdown();
  parts_->service.RefuseNewCalls();
  // Shutdown could do this wait, but it would also spend the whole time on any idle client.
  const absl::Time deadline = absl::Now() + grace;
  while (CallCounter::running > 0 && absl::Now() < deadline) absl::SleepFor(absl::Milliseconds(1));
  parts_->server->Shutdown(absl::ToChronoTime(absl::Now() + absl::Milliseconds(100)));
}

}  // namespace hone::server
