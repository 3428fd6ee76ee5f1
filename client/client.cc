#include "client/client.h"

#include "base/status.h"
#include "client/connection.h"
#include "proto/limits.h"

namespace hone::client {

absl::StatusOr<Client> Client::Connect(absl::string_view address, const ClientOptions& options) {
  HONE_ASSIGN_OR_RETURN(auto connection, Connection::Connect(address, options));
  return Client(std::move(connection));
}

absl::StatusOr<Client> Client::StartPrivate(const PrivateDaemonOptions& daemon,
                                            const ClientOptions& options) {
  HONE_ASSIGN_OR_RETURN(auto connection, Connection::StartPrivate(daemon, options));
  return Client(std::move(connection));
}

absl::StatusOr<v1::ListDevicesResponse> Client::ListDevices() const {
  return connection_->Call(&Stub::ListDevices, v1::ListDevicesRequest());
}

absl::StatusOr<v1::ListOperatorsResponse> Client::ListOperators() const {
  return connection_->Call(&Stub::ListOperators, v1::ListOperatorsRequest());
}

absl::StatusOr<v1::ClearMissesResponse> Client::ClearMisses() const {
  return connection_->Call(&Stub::ClearMisses, v1::ClearMissesRequest());
}

#define HONE_UNARY_CALL(Name)                                                               \
  absl::StatusOr<v1::Name##Response> Client::Name(const v1::Name##Request& request) const { \
    return connection_->Call(&Stub::Name, request);                                         \
  }
HONE_UNARY_CALL(Execute)
HONE_UNARY_CALL(ExecuteChain)
HONE_UNARY_CALL(Explain)
HONE_UNARY_CALL(Benchmark)
HONE_UNARY_CALL(ListConfigs)
HONE_UNARY_CALL(SendKernel)
HONE_UNARY_CALL(StartSweep)
HONE_UNARY_CALL(CheckSweep)
HONE_UNARY_CALL(ListJobs)
HONE_UNARY_CALL(CancelJob)
HONE_UNARY_CALL(ListEntries)
HONE_UNARY_CALL(GetEntry)
HONE_UNARY_CALL(EmitSources)
HONE_UNARY_CALL(PinEntry)
HONE_UNARY_CALL(UnpinEntry)
HONE_UNARY_CALL(DeleteEntry)
HONE_UNARY_CALL(PruneCache)
HONE_UNARY_CALL(ListMisses)
#undef HONE_UNARY_CALL

absl::StatusOr<v1::TuneResult> Client::Tune(const v1::TuneRequest& request,
                                            const Observer<v1::TuneProgress>& observer) const {
  v1::TuneResult result;
  HONE_RETURN_IF_ERROR(connection_->Read(&Stub::Tune, request, [&](v1::TuneResponse& event) {
    if (event.has_result()) result = event.result();
    return !event.has_progress() || !observer || observer(event.progress());
  }));
  return result;
}

absl::StatusOr<v1::WatchJobResponse> Client::WatchJob(const v1::WatchJobRequest& request,
                                                      const Observer<v1::Job>& observer) const {
  return FollowJob(request, [&](const auto& news) { return !observer || observer(news.job()); });
}

absl::StatusOr<v1::WatchJobResponse> Client::FollowJob(
    const v1::WatchJobRequest& request, const Observer<v1::WatchJobResponse>& observer) const {
  v1::WatchJobResponse last;
  HONE_RETURN_IF_ERROR(
      connection_->Read(&Stub::WatchJob, request, [&](v1::WatchJobResponse& update) {
        last = std::move(update);
        return !observer || observer(last);
      }));
  return last;
}

absl::StatusOr<ExportedFile> Client::ExportCache(const v1::ExportCacheRequest& request) const {
  ExportedFile file;
  HONE_RETURN_IF_ERROR(
      connection_->Read(&Stub::ExportCache, request, [&](v1::ExportCacheResponse& piece) {
        file.content += piece.chunk();
        file.entries = piece.entries();
        return true;
      }));
  return file;
}

absl::StatusOr<v1::ImportCacheResponse> Client::ImportCache(absl::Span<const ImportFile> files,
                                                            bool dry_run) const {
  return connection_->Write(&Stub::ImportCache, [&](const auto& write) {
    for (const ImportFile& file : files) {
      v1::ImportCacheRequest message;
      message.set_name(file.name);
      for (size_t at = 0; write(message) && at < file.content.size(); at += v1::kChunkBytes) {
        message.clear_name();
        message.set_chunk(file.content.substr(at, v1::kChunkBytes));
      }
    }
    v1::ImportCacheRequest last;
    last.set_dry_run(dry_run);
    last.set_last(true);
    write(last);
    return absl::OkStatus();
  });
}

absl::StatusOr<std::string> Client::RenderReport(const v1::RenderReportRequest& request) const {
  std::string page;
  HONE_RETURN_IF_ERROR(
      connection_->Read(&Stub::RenderReport, request, [&](v1::RenderReportResponse& piece) {
        page += piece.chunk();
        return true;
      }));
  return page;
}

}  // namespace hone::client
