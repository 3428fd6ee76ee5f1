#include "server/service.h"

#include "hone/v1/service.grpc.pb.h"
#include "server/engine/engine.h"
#include "server/handlers/handlers.h"
#include "server/memory_socket.h"
#include "spdlog/spdlog.h"

namespace hone::server {
namespace {

class HoneService final : public v1::Hone::Service {
 public:
  HoneService(Engine& engine, Admission& admission, std::unique_ptr<MemorySocket> memory_socket)
      : engine_(engine), admission_(admission), memory_socket_(std::move(memory_socket)) {}

#define HONE_UNARY_RPC(Name, role)                                                  \
  grpc::Status Name(grpc::ServerContext* context, const v1::Name##Request* request, \
                    v1::Name##Response* reply) override {                           \
    return Serve({#Name, Role::role}, *context, *request, *reply);                  \
  }
#define HONE_STREAMING_RPC(Name, role)                                                          \
  grpc::Status Name(grpc::ServerContext* context, const v1::Name##Request* request,             \
                    grpc::ServerWriter<v1::Name##Response>* writer) override {                  \
    return Serve({#Name, Role::role}, *context, *request, Sender<v1::Name##Response>(*writer)); \
  }
#define HONE_RECEIVING_RPC(Name, role)                                                           \
  grpc::Status Name(grpc::ServerContext* context, grpc::ServerReader<v1::Name##Request>* reader, \
                    v1::Name##Response* reply) override {                                        \
    return Serve({#Name, Role::role}, *context, Receiver<v1::Name##Request>(*reader), *reply);   \
  }

  HONE_UNARY_RPC(ListDevices, kQuery)
  HONE_UNARY_RPC(ListOperators, kQuery)
  HONE_UNARY_RPC(Explain, kQuery)
  HONE_UNARY_RPC(ListConfigs, kQuery)
  HONE_UNARY_RPC(CheckSweep, kQuery)
  HONE_UNARY_RPC(ListJobs, kQuery)
  HONE_UNARY_RPC(ListEntries, kQuery)
  HONE_UNARY_RPC(GetEntry, kQuery)
  HONE_UNARY_RPC(EmitSources, kQuery)
  HONE_UNARY_RPC(ListMisses, kQuery)
  HONE_STREAMING_RPC(WatchJob, kQuery)
  HONE_STREAMING_RPC(ExportCache, kQuery)
  HONE_STREAMING_RPC(RenderReport, kQuery)
  HONE_UNARY_RPC(Execute, kExecute)
  HONE_UNARY_RPC(ExecuteChain, kExecute)
  HONE_UNARY_RPC(Benchmark, kExecute)
  HONE_RECEIVING_RPC(Upload, kExecute)
  HONE_STREAMING_RPC(Download, kExecute)
  HONE_UNARY_RPC(CreateRegion, kExecute)
  HONE_UNARY_RPC(Release, kExecute)
  HONE_UNARY_RPC(SendKernel, kTune)
  HONE_UNARY_RPC(StartSweep, kTune)
  HONE_UNARY_RPC(CancelJob, kTune)
  HONE_UNARY_RPC(PinEntry, kTune)
  HONE_UNARY_RPC(UnpinEntry, kTune)
  HONE_UNARY_RPC(DeleteEntry, kTune)
  HONE_UNARY_RPC(PruneCache, kTune)
  HONE_UNARY_RPC(ClearMisses, kTune)
  HONE_STREAMING_RPC(Tune, kTune)
  HONE_RECEIVING_RPC(ImportCache, kTune)

#undef HONE_UNARY_RPC
#undef HONE_STREAMING_RPC
#undef HONE_RECEIVING_RPC

  grpc::Status OpenSession(
      grpc::ServerContext* context,
      grpc::ServerReaderWriter<v1::OpenSessionResponse, v1::OpenSessionRequest>* stream) override {
    return Serve({.name = "OpenSession", .needs = Role::kExecute, .load = Load::kSession}, *context,
                 Receiver<v1::OpenSessionRequest>(*stream),
                 Sender<v1::OpenSessionResponse>(*stream));
  }

 private:
  template <typename Message>
  static Send<Message> Sender(auto& stream) {
    return [&stream](const Message& message) { return stream.Write(message); };
  }

  template <typename Message>
  static Receive<Message> Receiver(auto& stream) {
    return [&stream](Message& message) { return stream.Read(&message); };
  }

  grpc::Status Serve(const Rpc& rpc, grpc::ServerContext& context, const auto& in, auto&& out) {
    return admission_.Serve(rpc, context, [&](const Caller& caller) {
      return Handlers(engine_, caller, memory_socket_ != nullptr).Handle(in, out);
    });
  }

  Engine& engine_;
  Admission& admission_;
  const std::unique_ptr<MemorySocket> memory_socket_;
};

}  // namespace

std::unique_ptr<grpc::Service> MakeService(Engine& engine, Admission& admission,
                                           const std::string& socket_path) {
  std::unique_ptr<MemorySocket> memory_socket;
  if (!socket_path.empty()) {
    if (auto started = MemorySocket::Start(engine.memory(), socket_path); started.ok()) {
      memory_socket = *std::move(started);
    } else {
      spdlog::warn("no memory will be shared: {}", std::string(started.status().message()));
    }
  }
  return std::make_unique<HoneService>(engine, admission, std::move(memory_socket));
}

}  // namespace hone::server
