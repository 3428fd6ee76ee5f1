#include "server/reflection.h"

#include "absl/strings/str_replace.h"
#include "google/protobuf/descriptor.pb.h"
#include "google/protobuf/empty.pb.h"
#include "google/protobuf/text_format.h"
#include "grpcpp/client_context.h"
#include "grpcpp/impl/codegen/proto_utils.h"
#include "grpcpp/support/method_handler.h"

namespace hone::server {
namespace {

class ReflectionService final : public grpc::Service {
 public:
  explicit ReflectionService(const std::unique_ptr<grpc::Server>& server) : server_(server) {
    AddMethod(new grpc::internal::RpcServiceMethod(
        "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo", kBothWays,
        new grpc::internal::BidiStreamingHandler<ReflectionService, Opaque, Opaque>(
            std::mem_fn(&ReflectionService::Relay), this)));
  }

 private:
  using Opaque = google::protobuf::Empty;  // which keeps the fields that it does not know
  static constexpr auto kBothWays = grpc::internal::RpcMethod::BIDI_STREAMING;

  grpc::Status Relay(grpc::ServerContext* context,
                     grpc::ServerReaderWriter<Opaque, Opaque>* caller) {
    const auto channel = server_->InProcessChannel({});
    const auto inner = grpc::ClientContext::FromServerContext(*context);
    const std::unique_ptr<grpc::ClientReaderWriter<Opaque, Opaque>> older(
        grpc::internal::ClientReaderWriterFactory<Opaque, Opaque>::Create(
            channel.get(),
            {"/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo", kBothWays},
            inner.get()));
    Opaque message;
    while (caller->Read(&message) && older->Write(message) && older->Read(&message) &&
           caller->Write(message)) {
    }
    older->WritesDone();
    return older->Finish();
  }

  const std::unique_ptr<grpc::Server>& server_;
};

// Every service that is listed must have a description. False if gRPC has given this one its own.
bool DescribeVersion1() {
  namespace pb = google::protobuf;
  const pb::DescriptorPool& pool = *pb::DescriptorPool::generated_pool();
  if (pool.FindFileContainingSymbol("grpc.reflection.v1.ServerReflection")) return false;
  pb::FileDescriptorProto file;
  pool.FindFileContainingSymbol("grpc.reflection.v1alpha.ServerReflection")->CopyTo(&file);
  pb::TextFormat::ParseFromString(absl::StrReplaceAll(file.DebugString(), {{"v1alpha", "v1"}}),
                                  &file);
  static const std::string encoded = file.SerializeAsString();
  pb::DescriptorPool::InternalAddGeneratedFile(encoded.data(), static_cast<int>(encoded.size()));
  return true;
}

}  // namespace

std::unique_ptr<grpc::Service> MakeReflectionService(const std::unique_ptr<grpc::Server>& server) {
  static const bool is_missing = DescribeVersion1();
  return is_missing ? std::make_unique<ReflectionService>(server) : nullptr;
}

}  // namespace hone::server
