// The calls of memory.proto.

#include <algorithm>

#include "base/status.h"
#include "proto/limits.h"
#include "server/engine/context.h"
#include "server/engine/engine.h"
#include "server/handlers/conversions.h"
#include "server/handlers/handlers.h"

namespace hone::server {

absl::Status Handlers::Handle(const Receive<v1::OpenSessionRequest>& receive,
                              const Send<v1::OpenSessionResponse>& send) {
  HONE_ASSIGN_OR_RETURN(const auto session, engine_.memory().OpenSession());
  v1::OpenSessionResponse opened;
  opened.set_session(session->id());
  send(opened);
  for (v1::OpenSessionRequest ignored; receive(ignored);) {
  }
  return absl::OkStatus();
}

absl::Status Handlers::Handle(const Receive<v1::UploadRequest>& receive,
                              v1::UploadResponse& reply) {
  v1::UploadRequest message;
  if (!receive(message)) return InvalidArgument("the upload has no message");
  const std::string session = message.session();
  HONE_RETURN_IF_ERROR(engine_.memory().CheckSession(session));
  HONE_ASSIGN_OR_RETURN(const DType dtype, FromProto(message.dtype()));
  HONE_ASSIGN_OR_RETURN(
      const std::shared_ptr<ResidentTensor> tensor,
      engine_.memory().NewTensor(message.device(), dtype,
                                 {message.shape().begin(), message.shape().end()}));
  const int64_t size = tensor->buffer().size();
  int64_t given = 0;
  do {
    const HostBytes chunk(reinterpret_cast<const std::byte*>(message.chunk().data()),
                          message.chunk().size());
    given += std::ssize(chunk);
    if (given > size) break;
    HONE_RETURN_IF_ERROR(tensor->buffer().Write(given - std::ssize(chunk), chunk));
  } while (receive(message));

  HONE_RETURN_IF_ERROR(Cancellation(caller_.cancelled));
  if (const absl::Status fits = CheckByteCount("the tensor", {dtype, tensor->shape()}, given);
      !fits.ok()) {
    return given < size ? fits : InvalidArgument(fits.message(), " so far");
  }
  v1::Tensor& resident = *reply.mutable_tensor();
  HONE_ASSIGN_OR_RETURN(*resident.mutable_handle(), engine_.memory().Keep(session, tensor));
  resident.set_dtype(ToProto(dtype));
  resident.mutable_shape()->Assign(tensor->shape().begin(), tensor->shape().end());
  reply.set_device(tensor->device());
  return absl::OkStatus();
}

absl::Status Handlers::Handle(const v1::DownloadRequest& request,
                              const Send<v1::DownloadResponse>& send) {
  HONE_ASSIGN_OR_RETURN(const auto tensor, engine_.memory().FindTensor(request.handle()));
  v1::DownloadResponse message;
  message.set_dtype(ToProto(tensor->dtype()));
  message.mutable_shape()->Assign(tensor->shape().begin(), tensor->shape().end());
  const int64_t size = tensor->buffer().size();
  int64_t at = 0;
  do {
    std::string& chunk = *message.mutable_chunk();
    chunk.resize(std::min(size - at, v1::kChunkBytes));
    HONE_RETURN_IF_ERROR(
        tensor->buffer().Read(at, {reinterpret_cast<std::byte*>(chunk.data()), chunk.size()}));
    if (!send(message)) return absl::CancelledError("the client has gone");
    message.clear_dtype();
    message.clear_shape();
  } while ((at += v1::kChunkBytes) < size);
  return absl::OkStatus();
}

absl::Status Handlers::Handle(const v1::CreateRegionRequest& request,
                              v1::CreateRegionResponse& reply) {
  if (!shares_memory_) {
    return FailedPrecondition(
        "this daemon shares no memory; that needs one that listens on a Unix socket, and can make "
        "PATH.memory beside it, in at most 107 bytes");
  }
  HONE_ASSIGN_OR_RETURN(*reply.mutable_region(),
                        engine_.memory().CreateRegion(request.session(), request.bytes()));
  return absl::OkStatus();
}

absl::Status Handlers::Handle(const v1::ReleaseRequest& request, v1::ReleaseResponse&) {
  absl::Status first_error;
  for (const std::string& name : request.handles()) {
    first_error.Update(engine_.memory().Release(name));
  }
  return request.allow_missing() ? absl::OkStatus() : first_error;
}

}  // namespace hone::server
