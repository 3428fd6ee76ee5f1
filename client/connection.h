// The connection to a daemon, and the shapes that a call on it takes. Private to the library, since
// it includes gRPC's headers.

#ifndef HONE_CLIENT_CONNECTION_H_
#define HONE_CLIENT_CONNECTION_H_

#include <memory>
#include <string>
#include <utility>

#include "absl/strings/string_view.h"
#include "base/status.h"
#include "client/options.h"
#include "grpcpp/channel.h"
#include "grpcpp/client_context.h"
#include "hone/v1/service.grpc.pb.h"
#include "proto/address.h"

namespace hone::client {

using Stub = v1::Hone::Stub;

class PrivateDaemon;

class Connection {
 public:
  using Shared = std::shared_ptr<const Connection>;

  static absl::StatusOr<Shared> Connect(absl::string_view address, const ClientOptions& options);
  // Returns without waiting for the daemon to be ready.
  static absl::StatusOr<Shared> StartPrivate(const PrivateDaemonOptions& daemon,
                                             const ClientOptions& options);
  Connection(std::string peer, const ClientOptions& options, std::shared_ptr<grpc::Channel> channel)
      : peer_(std::move(peer)), options_(options), channel_(std::move(channel)), stub_(channel_) {}
  ~Connection();

  // Sets the deadline, and whatever else every call carries.
  void Prepare(grpc::ClientContext& context) const;

  // In words that mean something to a user.
  absl::Status Translate(const grpc::Status& status) const;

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

  // `give` is passed a function that writes one message. That returns false once the call is over,
  // and then the call's status says why. An error from `give` cancels the call.
  template <typename Request, typename Response, typename Give>
  absl::StatusOr<Response> Write(
      std::unique_ptr<grpc::ClientWriter<Request>> (Stub::*method)(grpc::ClientContext*, Response*),
      Give give) const {
    grpc::ClientContext context;
    Prepare(context);
    Response response;
    const auto writer = (stub_.*method)(&context, &response);
    absl::Status status = give([&](const Request& message) { return writer->Write(message); });
    if (!status.ok()) context.TryCancel();
    writer->WritesDone();
    status.Update(Translate(writer->Finish()));
    HONE_RETURN_IF_ERROR(status);
    return response;
  }

  Stub& stub() const { return stub_; }

  // Empty unless the daemon is on a Unix socket that has a name.
  const std::string& socket_path() const { return address_.path; }

 private:
  std::string peer_;
  v1::Address address_;
  ClientOptions options_;
  std::string authorization_;  // the header, or empty
  std::shared_ptr<PrivateDaemon> daemon_;
  std::shared_ptr<grpc::Channel> channel_;
  mutable Stub stub_;
};

}  // namespace hone::client

#endif  // HONE_CLIENT_CONNECTION_H_
