// The calls of hone.v1.Hone, free of gRPC. Each converts, asks the engine, and converts back.

#ifndef HONE_SERVER_HANDLERS_HANDLERS_H_
#define HONE_SERVER_HANDLERS_HANDLERS_H_

#include <functional>

#include "absl/status/status.h"
#include "hone/v1/cache.pb.h"
#include "hone/v1/memory.pb.h"
#include "hone/v1/serving.pb.h"
#include "hone/v1/tuning.pb.h"
#include "server/engine/engine.h"
#include "server/handlers/caller.h"

namespace hone::server {

// One end of a stream. False means that the stream is over.
template <typename Message>
using Send = std::function<bool(const Message&)>;
template <typename Message>
using Receive = std::function<bool(Message&)>;

// Made for one call.
class Handlers {
 public:
  Handlers(Engine& engine, const Caller& caller, bool shares_memory)
      : engine_(engine), caller_(caller), shares_memory_(shares_memory) {}

  absl::Status Handle(const v1::ListDevicesRequest& request, v1::ListDevicesResponse& reply);
  absl::Status Handle(const v1::ListOperatorsRequest& request, v1::ListOperatorsResponse& reply);
  absl::Status Handle(const v1::ExecuteRequest& request, v1::ExecuteResponse& reply);
  absl::Status Handle(const v1::ExecuteChainRequest& request, v1::ExecuteChainResponse& reply);
  absl::Status Handle(const v1::ExplainRequest& request, v1::ExplainResponse& reply);
  absl::Status Handle(const v1::BenchmarkRequest& request, v1::BenchmarkResponse& reply);
  absl::Status Handle(const v1::ListConfigsRequest& request, v1::ListConfigsResponse& reply);

  absl::Status Handle(const Receive<v1::OpenSessionRequest>& receive,
                      const Send<v1::OpenSessionResponse>& send);
  absl::Status Handle(const Receive<v1::UploadRequest>& receive, v1::UploadResponse& reply);
  absl::Status Handle(const v1::DownloadRequest& request, const Send<v1::DownloadResponse>& send);
  absl::Status Handle(const v1::CreateRegionRequest& request, v1::CreateRegionResponse& reply);
  absl::Status Handle(const v1::ReleaseRequest& request, v1::ReleaseResponse& reply);

  absl::Status Handle(const v1::SendKernelRequest& request, v1::SendKernelResponse& reply);
  absl::Status Handle(const v1::TuneRequest& request, const Send<v1::TuneResponse>& send);
  absl::Status Handle(const v1::StartSweepRequest& request, v1::StartSweepResponse& reply);
  absl::Status Handle(const v1::CheckSweepRequest& request, v1::CheckSweepResponse& reply);
  absl::Status Handle(const v1::ListJobsRequest& request, v1::ListJobsResponse& reply);
  absl::Status Handle(const v1::WatchJobRequest& request, const Send<v1::WatchJobResponse>& send);
  absl::Status Handle(const v1::CancelJobRequest& request, v1::CancelJobResponse& reply);

  absl::Status Handle(const v1::ListEntriesRequest& request, v1::ListEntriesResponse& reply);
  absl::Status Handle(const v1::GetEntryRequest& request, v1::GetEntryResponse& reply);
  absl::Status Handle(const v1::EmitSourcesRequest& request, v1::EmitSourcesResponse& reply);
  absl::Status Handle(const v1::PinEntryRequest& request, v1::PinEntryResponse& reply);
  absl::Status Handle(const v1::UnpinEntryRequest& request, v1::UnpinEntryResponse& reply);
  absl::Status Handle(const v1::DeleteEntryRequest& request, v1::DeleteEntryResponse& reply);
  absl::Status Handle(const v1::PruneCacheRequest& request, v1::PruneCacheResponse& reply);
  absl::Status Handle(const v1::ListMissesRequest& request, v1::ListMissesResponse& reply);
  absl::Status Handle(const v1::ClearMissesRequest& request, v1::ClearMissesResponse& reply);
  absl::Status Handle(const v1::ExportCacheRequest& request,
                      const Send<v1::ExportCacheResponse>& send);
  absl::Status Handle(const Receive<v1::ImportCacheRequest>& receive,
                      v1::ImportCacheResponse& reply);
  absl::Status Handle(const v1::RenderReportRequest& request,
                      const Send<v1::RenderReportResponse>& send);

 private:
  Engine& engine_;
  const Caller& caller_;
  const bool shares_memory_;
};

}  // namespace hone::server

#endif  // HONE_SERVER_HANDLERS_HANDLERS_H_
