#include "client/client.h"

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "client/private_daemon.h"
#include "grpcpp/create_channel.h"
#include "grpcpp/create_channel_posix.h"
#include "hone/v1/service.grpc.pb.h"
#include "proto/address.h"
#include "proto/limits.h"
#include "status/macros.h"

namespace hone::client {
namespace {

using Stub = v1::Hone::Stub;

grpc::ChannelArguments ChannelArguments() {
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(-1);
  // gRPC would send even a local address through $http_proxy.
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  // Retries keep a second copy of each request.
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  // A restarted daemon is found within a second, and a new client never inherits a back-off.
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 1000);
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  return arguments;
}

}  // namespace

class Client::Connection {
 public:
  Connection(std::string peer, const ClientOptions& options,
             const std::shared_ptr<grpc::Channel>& channel,
             std::unique_ptr<PrivateDaemon> daemon = nullptr)
      : peer_(std::move(peer)), options_(options), daemon_(std::move(daemon)), stub_(channel) {}

  template <typename Request, typename Response>
  absl::StatusOr<Response> Call(grpc::Status (Stub::*method)(grpc::ClientContext*, const Request&,
                                                             Response*),
                                const Request& request) const {
    grpc::ClientContext context;
    Prepare(context);
    Response response;
    HONE_RETURN_IF_ERROR(Translate((stub_.*method)(&context, request, &response)));
    return response;
  }

  // Gives each message to `take`, which returns false to cancel the call.
  template <typename Request, typename Response, typename Take>
  absl::Status Read(std::unique_ptr<grpc::ClientReader<Response>> (Stub::*method)(
                        grpc::ClientContext*, const Request&),
                    const Request& request, Take take) const {
    grpc::ClientContext context;
    Prepare(context);
    const auto reader = (stub_.*method)(&context, request);
    bool wanted = true;
    for (Response response; reader->Read(&response);) {
      wanted = wanted && take(response);
      if (!wanted) context.TryCancel();
    }
    const absl::Status status = Translate(reader->Finish());
    return wanted ? status : absl::CancelledError("the caller cancelled the call");
  }

  absl::StatusOr<v1::ImportCacheResponse> Import(absl::Span<const ImportFile> files,
                                                 bool dry_run) const {
    grpc::ClientContext context;
    Prepare(context);
    v1::ImportCacheResponse response;
    const auto writer = stub_.ImportCache(&context, &response);
    // A write fails only when the call is over, and then Finish says why.
    for (const ImportFile& file : files) {
      v1::ImportCacheRequest message;
      message.set_name(file.name);
      for (size_t at = 0; writer->Write(message) && at < file.content.size();
           at += v1::kChunkBytes) {
        message.clear_name();
        message.set_chunk(file.content.substr(at, v1::kChunkBytes));
      }
    }
    v1::ImportCacheRequest last;
    last.set_dry_run(dry_run);
    last.set_last(true);
    writer->Write(last);
    writer->WritesDone();
    HONE_RETURN_IF_ERROR(Translate(writer->Finish()));
    return response;
  }

 private:
  void Prepare(grpc::ClientContext& context) const {
    context.set_deadline(absl::ToChronoTime(absl::Now() + options_.timeout));
  }

  absl::Status Translate(const grpc::Status& status) const {
    const auto code = static_cast<absl::StatusCode>(status.error_code());
    if (code == absl::StatusCode::kUnavailable) {
      // gRPC wraps the cause, such as "Connection refused", in layers that mean nothing to a user.
      const std::string message = status.error_message();
      const size_t layer = message.starts_with("failed to connect") ? message.rfind(": ") : -1;
      return absl::UnavailableError(
          layer == std::string::npos
              ? absl::StrCat(peer_, " is unavailable: ", message)
              : absl::StrCat("cannot reach ", peer_, message.substr(layer), ". Is it running?"));
    }
    if (code == absl::StatusCode::kDeadlineExceeded) {
      return absl::DeadlineExceededError(absl::StrCat(
          peer_, " did not finish within the timeout of ", absl::FormatDuration(options_.timeout)));
    }
    return absl::Status(code, status.error_message());
  }

  const std::string peer_;
  const ClientOptions options_;
  const std::unique_ptr<PrivateDaemon> daemon_;
  mutable Stub stub_;
};

absl::StatusOr<Client> Client::Connect(absl::string_view address, const ClientOptions& options) {
  HONE_ASSIGN_OR_RETURN(const v1::Address parsed, v1::Address::Parse(address));
  return Client(std::make_shared<Connection>(
      "honed at " + parsed.ToString(), options,
      grpc::CreateCustomChannel(parsed.ToTarget(), grpc::InsecureChannelCredentials(),
                                ChannelArguments())));
}

absl::StatusOr<Client> Client::StartPrivate(const PrivateDaemonOptions& daemon,
                                            const ClientOptions& options) {
  HONE_ASSIGN_OR_RETURN(auto process, PrivateDaemon::Start(daemon.program, daemon.cache));
  const auto channel = grpc::CreateCustomInsecureChannelFromFd(
      "localhost", process->DuplicateSocket(), ChannelArguments());
  return Client(
      std::make_shared<Connection>("the private daemon", options, channel, std::move(process)));
}

absl::StatusOr<v1::ListDevicesResponse> Client::ListDevices() const {
  return connection_->Call(&Stub::ListDevices, v1::ListDevicesRequest());
}

absl::StatusOr<v1::ClearMissesResponse> Client::ClearMisses() const {
  return connection_->Call(&Stub::ClearMisses, v1::ClearMissesRequest());
}

#define HONE_UNARY_CALL(Name)                                                               \
  absl::StatusOr<v1::Name##Response> Client::Name(const v1::Name##Request& request) const { \
    return connection_->Call(&Stub::Name, request);                                         \
  }
HONE_UNARY_CALL(Execute)
HONE_UNARY_CALL(Explain)
HONE_UNARY_CALL(Benchmark)
HONE_UNARY_CALL(ListConfigs)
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
  v1::WatchJobResponse last;
  HONE_RETURN_IF_ERROR(
      connection_->Read(&Stub::WatchJob, request, [&](v1::WatchJobResponse& update) {
        last = std::move(update);
        return !observer || observer(last.job());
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
  return connection_->Import(files, dry_run);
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
