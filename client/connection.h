// The shapes that a gRPC call takes. Private to the library, since it includes gRPC's headers.

#ifndef HONE_CLIENT_CONNECTION_H_
#define HONE_CLIENT_CONNECTION_H_

#include <memory>
#include <utility>

#include "base/status.h"
#include "client/channel.h"
#include "client/client.h"
#include "hone/v1/service.grpc.pb.h"

namespace hone::client {

using Stub = v1::Hone::Stub;

class Client::Connection {
 public:
  explicit Connection(Channel channel) : channel_(std::move(channel)), stub_(channel_.grpc()) {}
  ~Connection() { channel_.AwaitDial(); }

  template <typename Request, typename Response>
  absl::StatusOr<Response> Call(grpc::Status (Stub::*method)(grpc::ClientContext*, const Request&,
                                                             Response*),
                                const Request& request) const {
    grpc::ClientContext context;
    channel_.Prepare(context);
    Response response;
    HONE_RETURN_IF_ERROR(channel_.Translate((stub_.*method)(&context, request, &response)));
    return response;
  }

  // Gives each message to `take`, which returns false to cancel the call.
  template <typename Request, typename Response, typename Take>
  absl::Status Read(std::unique_ptr<grpc::ClientReader<Response>> (Stub::*method)(
                        grpc::ClientContext*, const Request&),
                    const Request& request, Take take) const {
    grpc::ClientContext context;
    channel_.Prepare(context);
    const auto reader = (stub_.*method)(&context, request);
    bool wanted = true;
    for (Response response; reader->Read(&response);) {
      wanted = wanted && take(response);
      if (!wanted) context.TryCancel();
    }
    const absl::Status status = channel_.Translate(reader->Finish());
    return wanted ? status : absl::CancelledError("the caller cancelled the call");
  }

  // `give` is passed a function that writes one message. That returns false once the call is over,
  // and then the call's status says why. An error from `give` cancels the call.
  template <typename Request, typename Response, typename Give>
  absl::StatusOr<Response> Write(
      std::unique_ptr<grpc::ClientWriter<Request>> (Stub::*method)(grpc::ClientContext*, Response*),
      Give give) const {
    grpc::ClientContext context;
    channel_.Prepare(context);
    Response response;
    const auto writer = (stub_.*method)(&context, &response);
    absl::Status status = give([&](const Request& message) { return writer->Write(message); });
    if (!status.ok()) context.TryCancel();
    writer->WritesDone();
    status.Update(channel_.Translate(writer->Finish()));
    HONE_RETURN_IF_ERROR(status);
    return response;
  }

  const Channel& channel() const { return channel_; }
  Stub& stub() const { return stub_; }

 private:
  const Channel channel_;
  mutable Stub stub_;
};

}  // namespace hone::client

#endif  // HONE_CLIENT_CONNECTION_H_
