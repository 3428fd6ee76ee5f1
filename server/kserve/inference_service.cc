// inference.GRPCInferenceService, as gRPC sees it.

#include "inference/inference.grpc.pb.h"
#include "server/kserve/inference.h"
#include "server/service.h"

namespace hone::server {
namespace {

class InferenceService final : public inference::GRPCInferenceService::Service {
 public:
  InferenceService(Engine& engine, Admission& admission) : engine_(engine), admission_(admission) {}

  grpc::Status ServerLive(grpc::ServerContext* context, const inference::ServerLiveRequest*,
                          inference::ServerLiveResponse* reply) override {
    return Probe("ServerLive", *context, [&] { reply->set_live(true); });
  }

  grpc::Status ServerReady(grpc::ServerContext* context, const inference::ServerReadyRequest*,
                           inference::ServerReadyResponse* reply) override {
    return Probe("ServerReady", *context, [&] { reply->set_ready(true); });
  }

  grpc::Status ModelReady(grpc::ServerContext* context, const inference::ModelReadyRequest* request,
                          inference::ModelReadyResponse* reply) override {
    return Probe("ModelReady", *context,
                 [&] { reply->set_ready(HasModel(request->name(), request->version())); });
  }

  grpc::Status ServerMetadata(grpc::ServerContext* context, const inference::ServerMetadataRequest*,
                              inference::ServerMetadataResponse* reply) override {
    return admission_.Serve({"ServerMetadata", Role::kQuery}, *context, [&](const Caller&) {
      reply->set_name("hone");
      reply->set_version(HONE_VERSION);
      reply->add_extensions("parameters");
      return absl::OkStatus();
    });
  }

  grpc::Status ModelMetadata(grpc::ServerContext* context,
                             const inference::ModelMetadataRequest* request,
                             inference::ModelMetadataResponse* reply) override {
    return admission_.Serve({"ModelMetadata", Role::kQuery}, *context,
                            [&](const Caller&) { return DescribeModel(*request, *reply); });
  }

  grpc::Status ModelInfer(grpc::ServerContext* context, const inference::ModelInferRequest* request,
                          inference::ModelInferResponse* reply) override {
    return admission_.Serve({"ModelInfer", Role::kExecute}, *context, [&](const Caller& caller) {
      Handlers handlers(engine_, caller, /*shares_memory=*/false);
      // gRPC made the request for this call alone and only destroys it, so its tensors can move.
      return Infer(handlers, const_cast<inference::ModelInferRequest&>(*request), *reply);
    });
  }

 private:
  grpc::Status Probe(const char* name, grpc::ServerContext& context,
                     absl::FunctionRef<void()> fill) {
    return admission_.Serve({name, Role::kQuery, Load::kProbe}, context, [&](const Caller&) {
      fill();
      return absl::OkStatus();
    });
  }

  Engine& engine_;
  Admission& admission_;
};

}  // namespace

std::unique_ptr<grpc::Service> MakeInferenceService(Engine& engine, Admission& admission) {
  return std::make_unique<InferenceService>(engine, admission);
}

}  // namespace hone::server
