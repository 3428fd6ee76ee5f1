#include "server/access/admission.h"

#include <algorithm>
#include <chrono>
#include <new>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "base/status.h"
#include "google/protobuf/descriptor.h"
#include "server/monitoring/health.h"
#include "server/monitoring/logging.h"
#include "server/monitoring/metrics.h"

namespace hone::server {
namespace {

// gRPC drops a status whose message passes 8 KiB on the wire, where it escapes what is not ASCII.
std::string FitForStatus(absl::string_view message) {
  int room = 7000;
  for (size_t i = 0; i < message.size(); ++i) {
    room -= absl::ascii_isprint(message[i]) && message[i] != '%' ? 1 : 3;
    const bool starts_character = (message[i] & 0xC0) != 0x80;
    if (room < (starts_character ? 0 : -9)) return absl::StrCat(message.substr(0, i), "...");
  }
  return std::string(message);
}

// A caller chooses the path, so only names that the daemon knows reach the metrics and the log.
absl::string_view RpcNameOf(absl::string_view path) {
  const auto* method = google::protobuf::DescriptorPool::generated_pool()->FindMethodByName(
      absl::StrReplaceAll(absl::StripPrefix(path, "/"), {{"/", "."}}));
  return method ? absl::string_view(method->name()) : "unknown";
}

bool IsWork(absl::string_view path) {
  constexpr absl::string_view kOthers[] = {"/OpenSession", "/ServerReflectionInfo", "/ServerLive",
                                           "/ServerReady", "/ModelReady"};
  return std::ranges::none_of(kOthers, [&](auto name) { return absl::EndsWith(path, name); });
}

// A call's handler and the writing of its reply run on one thread.
thread_local int64_t reserved_reply_bytes = 0;

}  // namespace

absl::Status Admission::ReserveReply(int64_t bytes) {
  int64_t taken = reply_bytes_;
  do {
    if (bytes > max_reply_bytes_ - taken) {
      return ResourceExhausted("the result takes ", bytes, " bytes, other replies take ", taken,
                               ", and the limit on replies in flight (--max-reply-bytes) is ",
                               max_reply_bytes_);
    }
  } while (!reply_bytes_.compare_exchange_weak(taken, taken + bytes));
  reserved_reply_bytes += bytes;
  return absl::OkStatus();
}

void Admission::EndReply() { reply_bytes_ -= std::exchange(reserved_reply_bytes, 0); }

absl::Status Admission::CheckRoom(int64_t requests) const {
  if (stopping_) return Unavailable("it is shutting down");
  if (requests <= max_requests_) return absl::OkStatus();
  return ResourceExhausted("the limit on requests in flight (--max-requests) is ", max_requests_,
                           "; try again later");
}

absl::StatusOr<Role> Admission::RoleOf(const grpc::ServerContext& context) const {
  absl::string_view authorization;
  // gRPC makes the map of headers only when it is asked for.
  if (access_.uses_tokens()) {
    const auto [first, end] = context.client_metadata().equal_range("authorization");
    if (first != end) authorization = {first->second.data(), first->second.size()};
  }
  return access_.RoleOf(authorization);
}

grpc::Status Admission::Screen(absl::string_view path, absl::string_view authorization) {
  if (path == kHealthCheck || path == kHealthWatch) return grpc::Status::OK;
  absl::Status status = access_.RoleOf(authorization).status();
  if (status.ok()) status = CheckRoom(IsWork(path) ? requests_ + 1 : 0);
  if (status.ok()) return grpc::Status::OK;

  const EndedCall call = {
      .rpc = RpcNameOf(path), .code = status.code(), .error = std::string(status.message())};
  if (metrics_) metrics_->CountCall(call);
  LogCall(call, /*peer=*/"");
  return {static_cast<grpc::StatusCode>(call.code), call.error};
}

absl::Status Admission::Admit(const Rpc& rpc, grpc::ServerContext& context,
                              absl::FunctionRef<absl::Status(const Caller&)> handle) try {
  HONE_ASSIGN_OR_RETURN(const Role role, RoleOf(context));
  const Caller caller = {role, [&] { return context.IsCancelled(); },
                         [this](int64_t bytes) { return ReserveReply(bytes); }};
  HONE_RETURN_IF_ERROR(caller.Require(rpc.needs, rpc.name));

  HONE_RETURN_IF_ERROR(CheckRoom(0));
  if (rpc.load == Load::kProbe) return handle(caller);
  std::atomic<int64_t>& count = rpc.load == Load::kSession ? idle_calls_ : requests_;
  const int64_t place = ++count;
  const absl::Cleanup leave = [&count] { --count; };
  if (rpc.load == Load::kWork) HONE_RETURN_IF_ERROR(CheckRoom(place));
  return handle(caller);
} catch (const std::bad_alloc&) {
  return ResourceExhausted("the daemon has too little memory for this request");
}

grpc::Status Admission::Serve(const Rpc& rpc, grpc::ServerContext& context,
                              absl::FunctionRef<absl::Status(const Caller&)> handle) {
  const auto start = std::chrono::steady_clock::now();
  const absl::Status status = Admit(rpc, context, handle);
  const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;

  const EndedCall call = {rpc.name, status.code(), FitForStatus(status.message()), time.count()};
  if (metrics_) metrics_->CountCall(call);
  if (WorthLogging(call)) LogCall(call, context.peer());
  return {static_cast<grpc::StatusCode>(call.code), call.error};
}

}  // namespace hone::server
