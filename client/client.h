// The C++ client of honed. proto/hone/v1/ documents every call, request and reply.

#ifndef HONE_CLIENT_CLIENT_H_
#define HONE_CLIENT_CLIENT_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "client/options.h"
#include "client/shared_region.h"
#include "hone/v1/cache.pb.h"
#include "hone/v1/memory.pb.h"
#include "hone/v1/serving.pb.h"
#include "hone/v1/tuning.pb.h"

namespace hone::client {

class Connection;

struct ImportFile {
  std::string name;  // labels its errors
  std::string content;
};

struct ExportedFile {
  std::string content;
  int64_t entries = 0;
};

// Owns resident tensors and regions. The daemon frees them when the last copy of this has gone, or
// this process has. Safe from any thread.
class Session {
 public:
  const std::string& id() const { return id_; }

 private:
  friend class Client;
  Session() = default;

  std::string id_;
  std::shared_ptr<const void> call_;
};

// Safe from any thread, and copies share one connection. Calls block. A failure carries the
// daemon's code and message; UNAVAILABLE means that the daemon is not there, or is stopping.
class Client {
 public:
  // Runs on the calling thread. Returning false ends the call with CANCELLED.
  template <typename Event>
  using Observer = std::function<bool(const Event&)>;

  // `address` is HOST:PORT or unix:PATH. The first call makes the connection.
  static absl::StatusOr<Client> Connect(absl::string_view address,
                                        const ClientOptions& options = {});

  // Starts a daemon that serves this client alone, tunes nothing in the background, and ends with
  // the client's last copy or with this process.
  static absl::StatusOr<Client> StartPrivate(const PrivateDaemonOptions& daemon,
                                             const ClientOptions& options = {});

  absl::StatusOr<v1::ListDevicesResponse> ListDevices() const;
  absl::StatusOr<v1::ListOperatorsResponse> ListOperators() const;
  absl::StatusOr<v1::ExecuteResponse> Execute(const v1::ExecuteRequest& request) const;
  absl::StatusOr<v1::ExecuteChainResponse> ExecuteChain(
      const v1::ExecuteChainRequest& request) const;
  absl::StatusOr<v1::ExplainResponse> Explain(const v1::ExplainRequest& request) const;
  absl::StatusOr<v1::BenchmarkResponse> Benchmark(const v1::BenchmarkRequest& request) const;
  absl::StatusOr<v1::ListConfigsResponse> ListConfigs(const v1::ListConfigsRequest& request) const;

  // The client's timeout limits opening it, and not how long it lasts.
  absl::StatusOr<Session> OpenSession() const;

  // `tensor` holds its data. The reply's tensor can be an input of any call.
  absl::StatusOr<v1::UploadResponse> Upload(const Session& session, const v1::Tensor& tensor,
                                            absl::string_view device = "") const;
  // For data that is elsewhere, or too large to hold. `header` gives the dtype and the shape.
  // `next` returns the next bytes, any number, valid until it is called again, and none at the end.
  absl::StatusOr<v1::UploadResponse> Upload(
      const Session& session, const v1::Tensor& header, absl::string_view device,
      const std::function<absl::StatusOr<absl::string_view>()>& next) const;

  absl::StatusOr<v1::Tensor> Download(absl::string_view handle) const;
  // Gives the bytes to `take` in pieces of whole elements, and stops at its first error. The result
  // has the dtype and the shape.
  absl::StatusOr<v1::Tensor> Download(
      absl::string_view handle, const std::function<absl::Status(absl::string_view)>& take) const;

  // Needs a daemon that was reached by unix:PATH. The region starts as zeros.
  absl::StatusOr<SharedRegion> CreateRegion(const Session& session, int64_t bytes) const;

  // Takes handles of tensors and ids of regions.
  absl::Status Release(absl::Span<const std::string> handles) const;

  absl::StatusOr<v1::SendKernelResponse> SendKernel(const v1::SendKernelRequest& request) const;
  absl::StatusOr<v1::TuneResult> Tune(const v1::TuneRequest& request,
                                      const Observer<v1::TuneProgress>& observer = {}) const;
  absl::StatusOr<v1::StartSweepResponse> StartSweep(const v1::StartSweepRequest& request) const;
  absl::StatusOr<v1::CheckSweepResponse> CheckSweep(const v1::CheckSweepRequest& request) const;
  absl::StatusOr<v1::ListJobsResponse> ListJobs(const v1::ListJobsRequest& request) const;
  absl::StatusOr<v1::CancelJobResponse> CancelJob(const v1::CancelJobRequest& request) const;
  // Returns the finished job with its tasks, whether it succeeded or not.
  absl::StatusOr<v1::WatchJobResponse> WatchJob(const v1::WatchJobRequest& request,
                                                const Observer<v1::Job>& observer = {}) const;
  // The same, but the observer sees each whole message, with the tasks that have ended.
  absl::StatusOr<v1::WatchJobResponse> FollowJob(
      const v1::WatchJobRequest& request, const Observer<v1::WatchJobResponse>& observer) const;

  absl::StatusOr<v1::ListEntriesResponse> ListEntries(const v1::ListEntriesRequest& request) const;
  absl::StatusOr<v1::GetEntryResponse> GetEntry(const v1::GetEntryRequest& request) const;
  absl::StatusOr<v1::EmitSourcesResponse> EmitSources(const v1::EmitSourcesRequest& request) const;
  absl::StatusOr<v1::PinEntryResponse> PinEntry(const v1::PinEntryRequest& request) const;
  absl::StatusOr<v1::UnpinEntryResponse> UnpinEntry(const v1::UnpinEntryRequest& request) const;
  absl::StatusOr<v1::DeleteEntryResponse> DeleteEntry(const v1::DeleteEntryRequest& request) const;
  absl::StatusOr<v1::PruneCacheResponse> PruneCache(const v1::PruneCacheRequest& request) const;
  absl::StatusOr<v1::ListMissesResponse> ListMisses(const v1::ListMissesRequest& request) const;
  absl::StatusOr<v1::ClearMissesResponse> ClearMisses() const;

  absl::StatusOr<ExportedFile> ExportCache(const v1::ExportCacheRequest& request) const;
  absl::StatusOr<v1::ImportCacheResponse> ImportCache(absl::Span<const ImportFile> files,
                                                      bool dry_run = false) const;
  // Returns the HTML page.
  absl::StatusOr<std::string> RenderReport(const v1::RenderReportRequest& request) const;

 private:
  explicit Client(std::shared_ptr<const Connection> connection)
      : connection_(std::move(connection)) {}

  std::shared_ptr<const Connection> connection_;
};

}  // namespace hone::client

#endif  // HONE_CLIENT_CLIENT_H_
