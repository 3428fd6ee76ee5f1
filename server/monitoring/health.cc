#include "server/monitoring/health.h"

#include <atomic>

#include "absl/cleanup/cleanup.h"
#include "absl/time/clock.h"
#include "google/protobuf/descriptor.h"
#include "grpcpp/impl/codegen/proto_utils.h"
#include "grpcpp/support/method_handler.h"
#include "health/health.pb.h"

namespace hone::server {
namespace {

class HealthService final : public grpc::Service {
 public:
  explicit HealthService(const Admission& admission) : admission_(admission) {
    Add(kHealthCheck, &HealthService::Check);
    Add(kHealthWatch, &HealthService::Watch);
  }

 private:
  using ServiceName = grpc::health::v1::HealthCheckRequest;
  using Report = grpc::health::v1::HealthCheckResponse;
  using Stream = grpc::ServerReaderWriter<Report, ServiceName>;
  using State = Report::ServingStatus;

  // Each watcher has a thread.
  static constexpr int kMaxWatchers = 128;

  // gRPC reads a request before its handler runs, unless the method takes a stream.
  void Add(const char* path, grpc::Status (HealthService::*handle)(grpc::ServerContext*, Stream*)) {
    AddMethod(new grpc::internal::RpcServiceMethod(
        path, grpc::internal::RpcMethod::BIDI_STREAMING,
        new grpc::internal::BidiStreamingHandler<HealthService, ServiceName, Report>(
            std::mem_fn(handle), this)));
  }

  State Ask(const grpc::ServerContext& context, Stream& stream) const {
    ServiceName name;
    if (admission_.RoleOf(context).ok() && stream.Read(&name) && !name.service().empty() &&
        !google::protobuf::DescriptorPool::generated_pool()->FindServiceByName(name.service())) {
      return Report::SERVICE_UNKNOWN;
    }
    return admission_.stopping() ? Report::NOT_SERVING : Report::SERVING;
  }

  static Report ReportOf(State state) {
    Report report;
    report.set_status(state);
    return report;
  }

  grpc::Status Check(grpc::ServerContext* context, Stream* stream) {
    const State state = Ask(*context, *stream);
    if (state == Report::SERVICE_UNKNOWN) return {grpc::NOT_FOUND, "there is no such service"};
    stream->WriteLast(ReportOf(state), {});
    return grpc::Status::OK;
  }

  grpc::Status Watch(grpc::ServerContext* context, Stream* stream) {
    const absl::Cleanup leave = [this] { --watchers_; };
    if (++watchers_ > kMaxWatchers) {
      return {grpc::RESOURCE_EXHAUSTED, "too many clients watch the daemon's health; use Check"};
    }
    const State state = Ask(*context, *stream);
    stream->Write(ReportOf(state));
    while (!admission_.stopping() && !context->IsCancelled())
      absl::SleepFor(absl::Milliseconds(100));
    if (state == Report::SERVING) stream->Write(ReportOf(Report::NOT_SERVING));
    return {grpc::UNAVAILABLE, "it is shutting down"};
  }

  const Admission& admission_;
  std::atomic<int> watchers_ = 0;
};

}  // namespace

std::unique_ptr<grpc::Service> MakeHealthService(const Admission& admission) {
  return std::make_unique<HealthService>(admission);
}

}  // namespace hone::server
