#include "embed/python/requests.h"

#include <map>

#include "base/status.h"
#include "server/handlers/handlers.h"

namespace hone::python {
namespace {

using server::Handlers;
using server::Receive;
using server::Send;

template <typename Request>
Request First(const Exchange& exchange) {
  Request request;
  request.ParseFromString(exchange.requests.at(0));
  return request;
}

template <typename Request, typename Reply>
absl::Status Invoke(absl::Status (Handlers::*handle)(const Request&, Reply&), Handlers& handlers,
                    const Request& request, const Exchange& exchange) {
  Reply reply;
  HONE_RETURN_IF_ERROR((handlers.*handle)(request, reply));
  exchange.reply(reply.SerializeAsString());
  return absl::OkStatus();
}

template <typename Request, typename Reply>
absl::Status Invoke(absl::Status (Handlers::*handle)(const Request&, const Send<Reply>&),
                    Handlers& handlers, const Request& request, const Exchange& exchange) {
  return (handlers.*handle)(request, [&](const Reply& reply) {
    exchange.reply(reply.SerializeAsString());
    return !exchange.cancelled();
  });
}

using Method = absl::Status (*)(Handlers&, const Exchange&);

// The handler's request and reply settle which overload is meant.
template <typename Request, typename Reply>
std::pair<std::string, Method> MethodOf() {
  return {Request::descriptor()->name(), [](Handlers& handlers, const Exchange& exchange) {
            absl::Status (Handlers::*const handle)(const Request&, Reply&) = &Handlers::Handle;
            return Invoke(handle, handlers, First<Request>(exchange), exchange);
          }};
}

absl::Status Import(Handlers& handlers, const Exchange& exchange) {
  auto next = exchange.requests.begin();
  const Receive<v1::ImportCacheRequest> receive = [&](v1::ImportCacheRequest& request) {
    return next != exchange.requests.end() && request.ParseFromString(*next++);
  };
  return Invoke<Receive<v1::ImportCacheRequest>, v1::ImportCacheResponse>(
      &Handlers::Handle, handlers, receive, exchange);
}

}  // namespace

absl::Status Answer(Engine& engine, absl::string_view name, const Exchange& exchange) {
#define HONE_UNARY(call) MethodOf<v1::call##Request, v1::call##Response>()
#define HONE_STREAM(call) MethodOf<v1::call##Request, const Send<v1::call##Response>>()
  static const auto& methods = *new std::map<std::string, Method>{
      HONE_UNARY(ListDevices),       HONE_UNARY(ListOperators), HONE_UNARY(Explain),
      HONE_UNARY(Benchmark),         HONE_UNARY(ListConfigs),   HONE_STREAM(Tune),
      HONE_UNARY(StartSweep),        HONE_UNARY(CheckSweep),    HONE_UNARY(ListJobs),
      HONE_STREAM(WatchJob),         HONE_UNARY(CancelJob),     HONE_UNARY(ListEntries),
      HONE_UNARY(GetEntry),          HONE_UNARY(EmitSources),   HONE_UNARY(PinEntry),
      HONE_UNARY(UnpinEntry),        HONE_UNARY(DeleteEntry),   HONE_UNARY(PruneCache),
      HONE_UNARY(ListMisses),        HONE_UNARY(ClearMisses),   HONE_STREAM(ExportCache),
      HONE_STREAM(RenderReport),     HONE_UNARY(SendKernel),    HONE_UNARY(Execute),
      {"ImportCacheRequest", Import}};
#undef HONE_UNARY
#undef HONE_STREAM
  const auto method = methods.find(absl::StrCat(name, "Request"));
  if (method == methods.end()) return InvalidArgument(name, " needs a daemon");
  const server::Caller caller = {server::Role::kTune, exchange.cancelled};
  Handlers handlers(engine, caller, /*shares_memory=*/false);
  return method->second(handlers, exchange);
}

}  // namespace hone::python
