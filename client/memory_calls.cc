// The calls of memory.proto.

#include <utility>

#include "absl/time/clock.h"
#include "base/status.h"
#include "client/client.h"
#include "client/connection.h"
#include "proto/limits.h"

namespace hone::client {
namespace {

constexpr absl::Duration kClosingTime = absl::Seconds(5);

// Asynchronous only so that each wait can have a deadline while the call has none.
class SessionCall {
 public:
  explicit SessionCall(Connection::Shared connection) : connection_(std::move(connection)) {
    connection_->Prepare(context_);
    open_by_ = absl::FromChrono(context_.deadline());
    context_.set_deadline(absl::ToChronoTime(absl::InfiniteFuture()));
    stream_ = connection_->stub().AsyncOpenSession(&context_, &queue_, this);
  }

  // Waits for the daemon, so that the session's memory is free for the next call.
  ~SessionCall() {
    if (open_) {
      const absl::Time deadline = absl::Now() + kClosingTime;
      stream_->WritesDone(this);
      Await(deadline);
      Finish(deadline).IgnoreError();
    }
    queue_.Shutdown();
  }

  absl::StatusOr<std::string> Open() {
    v1::OpenSessionResponse opened;
    if (Await(open_by_)) {
      stream_->Read(&opened, this);
      open_ = Await(open_by_);
    }
    if (open_) return opened.session();
    const absl::Status status = Finish(open_by_);
    return status.ok() ? Internal("the daemon opened no session") : status;
  }

 private:
  // Whether the one pending operation succeeded in time.
  bool Await(absl::Time deadline) {
    void* tag = nullptr;
    bool ok = false;
    if (queue_.AsyncNext(&tag, &ok, absl::ToChronoTime(deadline)) ==
        grpc::CompletionQueue::GOT_EVENT) {
      return ok;
    }
    timed_out_ = true;
    context_.TryCancel();
    queue_.Next(&tag, &ok);
    return false;
  }

  absl::Status Finish(absl::Time deadline) {
    grpc::Status status;
    stream_->Finish(&status, this);
    Await(deadline);
    return connection_->Translate(timed_out_ ? grpc::Status(grpc::DEADLINE_EXCEEDED, "") : status);
  }

  const Connection::Shared connection_;
  grpc::CompletionQueue queue_;
  grpc::ClientContext context_;
  std::unique_ptr<grpc::ClientAsyncReaderWriter<v1::OpenSessionRequest, v1::OpenSessionResponse>>
      stream_;
  absl::Time open_by_;
  bool open_ = false;
  bool timed_out_ = false;
};

}  // namespace

absl::StatusOr<Session> Client::OpenSession() const {
  auto call = std::make_shared<SessionCall>(connection_);
  Session session;
  HONE_ASSIGN_OR_RETURN(session.id_, call->Open());
  session.call_ = std::move(call);
  return session;
}

absl::StatusOr<v1::UploadResponse> Client::Upload(const Session& session, const v1::Tensor& tensor,
                                                  absl::string_view device) const {
  absl::string_view rest = tensor.data();
  return Upload(session, tensor, device, [&] { return std::exchange(rest, ""); });
}

absl::StatusOr<v1::UploadResponse> Client::Upload(
    const Session& session, const v1::Tensor& header, absl::string_view device,
    const std::function<absl::StatusOr<absl::string_view>()>& next) const {
  return connection_->Write(&Stub::Upload, [&](const auto& write) {
    v1::UploadRequest message;
    message.set_session(session.id());
    message.set_device(std::string(device));
    message.set_dtype(header.dtype());
    *message.mutable_shape() = header.shape();
    for (absl::string_view rest; write(message);) {
      if (rest.empty()) {
        HONE_ASSIGN_OR_RETURN(rest, next());
        if (rest.empty()) break;
      }
      message.Clear();
      message.set_chunk(rest.data(), std::min<size_t>(rest.size(), v1::kChunkBytes));
      rest.remove_prefix(message.chunk().size());
    }
    return absl::OkStatus();
  });
}

absl::StatusOr<v1::Tensor> Client::Download(absl::string_view handle) const {
  std::string data;
  HONE_ASSIGN_OR_RETURN(v1::Tensor tensor, Download(handle, [&](absl::string_view piece) {
                          data.append(piece.data(), piece.size());
                          return absl::OkStatus();
                        }));
  tensor.set_data(std::move(data));
  return tensor;
}

absl::StatusOr<v1::Tensor> Client::Download(
    absl::string_view handle, const std::function<absl::Status(absl::string_view)>& take) const {
  v1::DownloadRequest request;
  request.set_handle(std::string(handle));
  v1::Tensor tensor;
  absl::Status taken;
  const absl::Status read =
      connection_->Read(&Stub::Download, request, [&](const v1::DownloadResponse& piece) {
        if (tensor.dtype() == v1::DTYPE_UNSPECIFIED) {
          tensor.set_dtype(piece.dtype());
          *tensor.mutable_shape() = piece.shape();
        }
        taken = take(piece.chunk());
        return taken.ok();
      });
  HONE_RETURN_IF_ERROR(taken);
  HONE_RETURN_IF_ERROR(read);
  return tensor;
}

absl::StatusOr<SharedRegion> Client::CreateRegion(const Session& session, int64_t bytes) const {
  v1::CreateRegionRequest request;
  request.set_session(session.id());
  request.set_bytes(bytes);
  HONE_ASSIGN_OR_RETURN(const auto created, connection_->Call(&Stub::CreateRegion, request));
  absl::StatusOr<SharedRegion> region =
      SharedRegion::Map(connection_->socket_path(), created.region());
  if (!region.ok()) Release({created.region()}).IgnoreError();
  return region;
}

absl::Status Client::Release(absl::Span<const std::string> handles) const {
  v1::ReleaseRequest request;
  request.mutable_handles()->Assign(handles.begin(), handles.end());
  return connection_->Call(&Stub::Release, request).status();
}

}  // namespace hone::client
