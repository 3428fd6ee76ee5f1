// The input is "# ", a request's type, and on the next lines the request in Protobuf's text format.
// It goes to the daemon's handlers, over a real engine with a read-only cache and no worker.
//
// "$session", "$tensor" (4x8 f32) and "$region" (4096 bytes) stand for live names, and a tensor's
// data of "$fit" for as many bytes as its shape needs.

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/status.h"
#include "db/store.h"
#include "google/protobuf/stubs/logging.h"
#include "google/protobuf/text_format.h"
#include "kernels/core/catalog.h"
#include "kernels/core/problem_text.h"
#include "server/handlers/conversions.h"
#include "server/kserve/inference.h"
#include "tests/fuzz/mutator.h"
#include "tests/fuzz/property.h"
#include "tuner/cache_keys.h"

namespace hone::fuzz {
namespace {

using google::protobuf::Message;
using server::Handlers;

constexpr int64_t kTensorLimit = 64 << 10;

std::unique_ptr<Engine> OpenEngine() {
  EngineOptions options = {
      .cache_file = Scratch() / "cache.db",
      .read_only = true,
      .limits = {.tensor_bytes = kTensorLimit, .resident_bytes = 4 * kTensorLimit, .plans = 16},
      .tuner = {Scratch() / "no-worker", Scratch() / "leases", {.opencl = false, .cuda = false}}};
  const DeviceInfo cpu = Must(OpenDevice("cpu", {}), "there is a CPU")->info();
  const auto store = Must(db::Store::Open(options.cache_file), "a new cache opens");
  for (const char* text : {"softmax --shape 4x8", "matmul --shape 4x4x8"}) {
    const Problem problem = *ParseProblem(text);
    const Config config = DefaultConfig(problem, cpu);
    const db::Subject subject = SubjectOf(problem, cpu);
    const db::Verdict won = {.config = config.ToString(), .stamp = StampOf(problem, config, cpu)};
    Require(store->Record(subject, {.config = won.config, .stamp = won.stamp}).ok() &&
                store->Conclude(subject, won, CurrentOn(cpu, problem)).ok(),
            "the cache fills");
  }
  return Must(Engine::Open(options), "the engine opens");
}

// Nothing if the tensor is broken or large.
std::optional<int64_t> BytesOf(const v1::Tensor& tensor) {
  const Shape shape(tensor.shape().begin(), tensor.shape().end());
  const absl::StatusOr<DType> dtype = server::FromProto(tensor.dtype());
  if (!dtype.ok() || !CheckShape("", shape).ok() || ElementCount(shape) > kTensorLimit) return {};
  return ElementCount(shape) * SizeOf(*dtype);
}

void Fit(google::protobuf::RepeatedPtrField<v1::Tensor>& tensors) {
  for (v1::Tensor& tensor : tensors) {
    if (tensor.data() == "$fit") tensor.mutable_data()->assign(BytesOf(tensor).value_or(0), '<');
  }
}

void CheckOutput(const v1::Tensor& output) {
  const std::optional<int64_t> bytes = BytesOf(output);
  Require(bytes && *bytes <= kTensorLimit, "a result is within the limit");
  Require(output.has_handle() || output.has_shared() || std::ssize(output.data()) == *bytes,
          "a result's data fills its shape");
}

absl::Status Execute(Handlers& handlers, v1::ExecuteRequest& request) {
  Fit(*request.mutable_inputs());
  v1::ExecuteResponse reply;
  HONE_RETURN_IF_ERROR(handlers.Handle(request, reply));
  CheckOutput(reply.output());
  if (!request.release().empty() || request.has_destination()) return absl::OkStatus();

  v1::ExecuteChainRequest chain;
  *chain.add_steps()->mutable_op() = request.op();
  *chain.mutable_steps(0)->mutable_inputs() = request.inputs();
  chain.mutable_steps(0)->set_config(reply.origin() == v1::ORIGIN_FORCED ? reply.config() : "");
  v1::ExecuteChainResponse again;
  Require(handlers.Handle(chain, again).ok() && again.output().data() == reply.output().data(),
          "a chain of one step gives the same bits as a call");
  return absl::OkStatus();
}

absl::Status ExecuteChain(Handlers& handlers, v1::ExecuteChainRequest& request) {
  for (v1::Step& step : *request.mutable_steps()) Fit(*step.mutable_inputs());
  v1::ExecuteChainResponse reply;
  HONE_RETURN_IF_ERROR(handlers.Handle(request, reply));
  Require(reply.steps_size() == request.steps_size(), "each step is reported");
  CheckOutput(reply.output());
  return absl::OkStatus();
}

absl::Status Upload(Handlers& handlers, v1::UploadRequest& request) {
  int sent = 0;
  const server::Receive<v1::UploadRequest> twice = [&](v1::UploadRequest& message) {
    message = request;
    return ++sent <= 2;
  };
  v1::UploadResponse reply;
  HONE_RETURN_IF_ERROR(handlers.Handle(twice, reply));
  v1::DownloadRequest download;
  download.set_handle(reply.tensor().handle());
  std::string bytes;
  const server::Send<v1::DownloadResponse> keep = [&](const v1::DownloadResponse& message) {
    bytes += message.chunk();
    return true;
  };
  Require(handlers.Handle(download, keep).ok() && bytes == request.chunk() + request.chunk(),
          "a download gives what was uploaded");
  return absl::OkStatus();
}

absl::Status Infer(Handlers& handlers, inference::ModelInferRequest& request) {
  inference::ModelInferResponse reply;
  HONE_RETURN_IF_ERROR(server::Infer(handlers, request, reply));
  Require(reply.outputs_size() == 1 && reply.raw_output_contents_size() == 1,
          "an inference has one result");
  return absl::OkStatus();
}

template <typename Request, typename Reply>
absl::Status Unary(Handlers& handlers, Request& request) {
  Reply reply;
  return handlers.Handle(request, reply);
}

template <typename Request, typename Reply>
absl::Status Streamed(Handlers& handlers, Request& request) {
  return handlers.Handle(request, server::Send<Reply>([](const Reply&) { return true; }));
}

struct Call {
  template <typename Request>
  explicit Call(absl::Status (*handle)(Handlers&, Request&))
      : prototype(&Request::default_instance()), run([handle](Handlers& h, Message& request) {
          return handle(h, static_cast<Request&>(request));
        }) {}

  const Message* prototype;
  std::function<absl::Status(Handlers&, Message&)> run;
};

#define HONE_CALL(form, Name) Call(form<v1::Name##Request, v1::Name##Response>)
const std::vector<Call> kCalls = {Call(Execute),
                                  Call(ExecuteChain),
                                  Call(Upload),
                                  Call(Infer),
                                  HONE_CALL(Streamed, Download),
                                  HONE_CALL(Unary, CreateRegion),
                                  HONE_CALL(Unary, Release),
                                  HONE_CALL(Unary, Explain),
                                  HONE_CALL(Unary, Benchmark),
                                  HONE_CALL(Unary, ListConfigs),
                                  HONE_CALL(Streamed, Tune),
                                  HONE_CALL(Unary, StartSweep),
                                  HONE_CALL(Unary, CheckSweep),
                                  HONE_CALL(Unary, ListJobs),
                                  HONE_CALL(Streamed, WatchJob),
                                  HONE_CALL(Unary, ListEntries),
                                  HONE_CALL(Unary, GetEntry),
                                  HONE_CALL(Unary, EmitSources),
                                  HONE_CALL(Unary, PinEntry),
                                  HONE_CALL(Unary, PruneCache),
                                  HONE_CALL(Unary, ListMisses),
                                  HONE_CALL(Streamed, ExportCache)};

struct Parsed {
  const Call* call = nullptr;
  std::unique_ptr<Message> request;  // null if the input is not a request
};

Parsed Parse(absl::string_view input) {
  const std::pair<absl::string_view, std::string> parts =
      absl::StrSplit(input, absl::MaxSplits('\n', 1));
  const google::protobuf::LogSilencer quiet;
  for (const Call& call : kCalls) {
    if (absl::StripPrefix(parts.first, "# ") != call.prototype->GetTypeName()) continue;
    std::unique_ptr<Message> request(call.prototype->New());
    // As gRPC would, the wire format refuses a string that is not UTF-8.
    if (google::protobuf::TextFormat::ParseFromString(parts.second, request.get()) &&
        request->ParseFromString(request->SerializeAsString())) {
      return {&call, std::move(request)};
    }
  }
  return {};
}

bool BlamesTheRequest(const absl::Status& status) {
  return absl::IsInvalidArgument(status) || absl::IsNotFound(status) ||
         absl::IsResourceExhausted(status) || absl::IsFailedPrecondition(status) ||
         (absl::IsUnavailable(status) && absl::StrContains(status.message(), "no-worker"));
}

void CheckRequest(absl::string_view input) {
  static const std::unique_ptr<Engine> engine = OpenEngine();
  Memory& memory = engine->memory();
  {
    const auto session = Must(memory.OpenSession(), "a session opens");
    const auto tensor = Must(memory.NewTensor("cpu", DType::kF32, {4, 8}), "a tensor fits");
    Require(tensor->buffer().Fill(0, tensor->buffer().size(), std::byte{60}).ok(), "it fills");
    const Parsed parsed = Parse(absl::StrReplaceAll(
        input, {{"$session", session->id()},
                {"$tensor", Must(memory.Keep(session->id(), tensor), "it is kept")},
                {"$region", Must(memory.CreateRegion(session->id(), 4096), "a region fits")}}));
    if (!parsed.request) return;

    const server::Caller caller = {.role = server::Role::kTune};
    Handlers handlers(*engine, caller, /*shares_memory=*/true);
    const absl::Status status = parsed.call->run(handlers, *parsed.request);
    Require(status.ok() || (BlamesTheRequest(status) && !status.message().empty()),
            "a refusal has a fitting code and a message", status.ToString());
  }
  Require(memory.Usage("cpu").bytes == 0, "a session's end frees all that it held");
}

}  // namespace
}  // namespace hone::fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  hone::fuzz::CheckRequest(hone::fuzz::TextOf(data, size));
  return 0;
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size,
                                          unsigned seed) {
  const hone::fuzz::Parsed parsed = hone::fuzz::Parse(hone::fuzz::TextOf(data, size));
  if (!parsed.request) return size;
  std::minstd_rand random(seed);
  hone::fuzz::MutateMessage(*parsed.request, random);
  const std::string text =
      absl::StrCat("# ", parsed.request->GetTypeName(), "\n", parsed.request->ShortDebugString());
  if (text.size() > max_size) return size;
  std::copy(text.begin(), text.end(), data);
  return text.size();
}
