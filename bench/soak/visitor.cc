#include "bench/soak/visitor.h"

#include <future>

#include "base/status.h"

namespace hone::soak {
namespace {

struct Sizes {
  int64_t m, n, k;
};

// Softmax takes m x n. The first goes to the other device too, where each new kernel costs a build.
constexpr Sizes kSizes[] = {{8, 16, 12},  {1, 300, 64},  {5, 7, 3},      {33, 65, 17},
                            {64, 64, 64}, {16, 1000, 8}, {96, 160, 128}, {200, 3, 50}};

constexpr double kSoftmaxTolerance = 1e-4;

absl::Status Expect(absl::StatusCode code, const absl::Status& status) {
  if (status.code() == code) return absl::OkStatus();
  return Internal("expected ", absl::StatusCodeToString(code), ", and got ", status.ToString());
}

v1::Problem ProblemOf(const v1::ExecuteRequest& request) {
  v1::Problem problem;
  *problem.mutable_op() = request.op();
  problem.set_dtype(v1::DTYPE_F32);
  for (const v1::Tensor& input : request.inputs()) {
    *problem.add_input_shapes()->mutable_sizes() = input.shape();
  }
  return problem;
}

}  // namespace

std::string SweepOfVisitedProblems() {
  std::string text = "op,shape,constant-b\n";
  for (const auto& [m, n, k] : kSizes) {
    absl::StrAppend(&text, "softmax,", m, "x", n, ",\n");
    for (const char* constant : {"", "true"}) {
      absl::StrAppend(&text, "matmul,", m, "x", n, "x", k, ",", constant, "\n");
    }
  }
  return text;
}

Visitor::Visitor(std::string server, std::string other_device, uint64_t seed)
    : server_(std::move(server)), other_device_(std::move(other_device)), random_(seed) {}

const Visitor::Errand& Visitor::Choose() {
  static constexpr Errand kErrands[] = {{"inline", 3000, &Visitor::SendInline},
                                        {"resident", 1500, &Visitor::UseResident},
                                        {"shared memory", 800, &Visitor::UseSharedMemory},
                                        {"chain", 800, &Visitor::RunChain},
                                        {"forced config", 10, &Visitor::ForceConfig},
                                        {"invalid", 1500, &Visitor::SendInvalid},
                                        {"short deadline", 1200, &Visitor::TimeOut},
                                        {"abandoned transfer", 100, &Visitor::AbandonTransfers},
                                        {"release during a call", 400, &Visitor::ReleaseDuringCall},
                                        {"abandoned tuning", 10, &Visitor::AbandonTuning},
                                        {"query", 480, &Visitor::Query},
                                        {"reconnect", 200, &Visitor::Reconnect}};
  int64_t total = 0;
  for (const Errand& errand : kErrands) total += errand.weight;
  const Errand* errand = kErrands;
  for (int64_t draw = Below(total); draw >= errand->weight; ++errand) draw -= errand->weight;
  return *errand;
}

absl::Status Visitor::Run(const Errand& errand) {
  if (!session_) HONE_RETURN_IF_ERROR(Reconnect());
  return (this->*errand.run)();
}

// What the old session still holds is left for the daemon to free.
absl::Status Visitor::Reconnect() {
  HONE_ASSIGN_OR_RETURN(client_, client::Client::Connect(server_, {.timeout = kPatience}));
  HONE_ASSIGN_OR_RETURN(
      hasty_, client::Client::Connect(server_, {.timeout = absl::Microseconds(200 << Below(6))}));
  HONE_ASSIGN_OR_RETURN(session_, client_->OpenSession());
  return absl::OkStatus();
}

Visitor::Job Visitor::NewJob() {
  const bool elsewhere = !other_device_.empty() && Below(10) == 0;
  const auto [m, n, k] = kSizes[elsewhere ? 0 : Below(std::size(kSizes))];
  Job job;
  job.request.set_device(elsewhere ? other_device_ : "cpu");
  job.request.set_tune(elsewhere ? v1::TUNE_MODE_NEVER : v1::TUNE_MODE_BACKGROUND);
  if (Below(2) == 0) {
    const Matrix x = Matrix::Random(m, n, random_);
    job.request.mutable_op()->mutable_softmax();
    *job.request.add_inputs() = x.Inline();
    job.answer = SoftmaxOfRows(x);
    job.tolerance = kSoftmaxTolerance;
  } else {
    const Matrix a = Matrix::Random(m, k, random_), b = Matrix::Random(k, n, random_);
    job.request.mutable_op()->mutable_matmul();
    *job.request.add_inputs() = a.Inline();
    *job.request.add_inputs() = b.Inline();
    job.answer = Product(a, b);
  }
  return job;
}

absl::Status Visitor::SendInline() {
  const Job job = NewJob();
  HONE_ASSIGN_OR_RETURN(const auto reply, client_->Execute(job.request));
  return job.answer.Matches(reply.output().data(), job.tolerance);
}

absl::Status Visitor::UseResident() {
  Job job = NewJob();
  for (v1::Tensor& input : *job.request.mutable_inputs()) {
    HONE_ASSIGN_OR_RETURN(const auto sent, client_->Upload(*session_, input, job.request.device()));
    input = sent.tensor();
  }
  // The second call finds B packed.
  HONE_ASSIGN_OR_RETURN(const auto first, client_->Execute(job.request));
  HONE_RETURN_IF_ERROR(job.answer.Matches(first.output().data(), job.tolerance));
  job.request.mutable_destination()->set_keep_in_session(session_->id());
  job.request.add_release(job.request.inputs(0).handle());
  HONE_ASSIGN_OR_RETURN(const auto second, client_->Execute(job.request));
  HONE_ASSIGN_OR_RETURN(const v1::Tensor result, client_->Download(second.output().handle()));
  HONE_RETURN_IF_ERROR(job.answer.Matches(result.data(), job.tolerance));
  HONE_RETURN_IF_ERROR(Expect(absl::StatusCode::kNotFound, client_->Execute(job.request).status()));
  return client_->Release({second.output().handle()});
}

absl::Status Visitor::UseSharedMemory() {
  Job job = NewJob();
  v1::Tensor& input = *job.request.mutable_inputs(0);
  const int64_t input_bytes = std::ssize(input.data());
  HONE_ASSIGN_OR_RETURN(const client::SharedRegion region,
                        client_->CreateRegion(*session_, input_bytes + job.answer.bytes()));
  char* const bytes = reinterpret_cast<char*>(region.bytes().data());
  input.data().copy(bytes, input_bytes);
  *input.mutable_shared() = region.At(0);
  *job.request.mutable_destination()->mutable_shared() = region.At(input_bytes);
  HONE_RETURN_IF_ERROR(client_->Execute(job.request).status());
  HONE_RETURN_IF_ERROR(job.answer.Matches(
      absl::string_view(bytes + input_bytes, job.answer.bytes()), job.tolerance));
  return Below(4) == 0 ? absl::OkStatus() : client_->Release({region.id()});
}

absl::Status Visitor::RunChain() {
  constexpr double kBeta = 1.0 / 64;
  const auto [m, n, k] = kSizes[Below(std::size(kSizes))];
  const Matrix queries = Matrix::Random(m, k, random_), keys = Matrix::Random(k, n, random_),
               values = Matrix::Random(n, k, random_);
  HONE_ASSIGN_OR_RETURN(const auto resident, client_->Upload(*session_, keys.Inline(), "cpu"));
  const Matrix scores = Product(queries, keys);

  v1::ExecuteChainRequest request;
  request.add_release(resident.tensor().handle());
  const auto result_of = [&](int step) {
    v1::Tensor tensor = scores.Header();
    tensor.set_step(step);
    return tensor;
  };
  v1::Step* step = request.add_steps();
  step->mutable_op()->mutable_matmul();
  *step->add_inputs() = queries.Inline();
  *step->add_inputs() = resident.tensor();
  step = request.add_steps();
  step->mutable_op()->mutable_softmax()->set_beta(kBeta);
  *step->add_inputs() = result_of(0);
  step = request.add_steps();
  step->mutable_op()->mutable_matmul();
  *step->add_inputs() = result_of(1);
  *step->add_inputs() = values.Inline();
  HONE_ASSIGN_OR_RETURN(const auto reply, client_->ExecuteChain(request));

  // The weights sum to 1, no value passes 4, and the last product may add as much error again.
  return Product(SoftmaxOfRows(scores, kBeta), values)
      .Matches(reply.output().data(), 0, 2 * 4 * kSoftmaxTolerance);
}

absl::Status Visitor::ForceConfig() {
  Job job = NewJob();
  job.request.set_device("cpu");
  v1::ListConfigsRequest query;
  *query.mutable_problem() = ProblemOf(job.request);
  query.set_device("cpu");
  query.set_sample(1);
  query.set_seed(Below(3));
  HONE_ASSIGN_OR_RETURN(const auto listed, client_->ListConfigs(query));
  job.request.set_config(listed.configs(0));
  HONE_ASSIGN_OR_RETURN(const auto reply, client_->Execute(job.request));
  return job.answer.Matches(reply.output().data(), job.tolerance);
}

absl::Status Visitor::SendInvalid() {
  using enum absl::StatusCode;
  v1::ExecuteRequest request = NewJob().request;
  v1::Tensor& input = *request.mutable_inputs(0);
  const auto refused = [&](absl::StatusCode code) {
    return Expect(code, client_->Execute(request).status());
  };
  // Names are fresh, so that any that the daemon kept would show as growth.
  const std::string name = absl::StrCat(random_());
  switch (Below(8)) {
    case 0:
      input.mutable_data()->pop_back();
      return refused(kInvalidArgument);
    case 1:
      input.set_shape(0, -1 - Below(1000));
      return refused(kInvalidArgument);
    case 2:
      input.set_shape(0, INT64_MAX);
      return refused(kInvalidArgument);
    case 3:
      request.set_config(name);
      return refused(kInvalidArgument);
    case 4:
      request.set_device(name);
      return refused(kNotFound);
    case 5:
      input.set_handle(name);
      return refused(kNotFound);
    case 6:
      request.mutable_destination()->set_keep_in_session(name);
      return refused(kNotFound);
    default:
      input.set_shape(0, int64_t{1} << 36);
      return Expect(kResourceExhausted, client_->Upload(*session_, input).status());
  }
}

absl::Status Visitor::TimeOut() {
  Job job = NewJob();
  const bool keep = Below(2) == 0;
  if (keep) job.request.mutable_destination()->set_keep_in_session(session_->id());
  const auto reply = hasty_->Execute(job.request);
  // The daemon may see the deadline first, and then it resets the stream.
  if (absl::IsDeadlineExceeded(reply.status()) || absl::IsCancelled(reply.status())) {
    return absl::OkStatus();
  }
  HONE_RETURN_IF_ERROR(reply.status());
  if (!keep) return job.answer.Matches(reply->output().data(), job.tolerance);
  HONE_ASSIGN_OR_RETURN(const v1::Tensor result, client_->Download(reply->output().handle()));
  return job.answer.Matches(result.data(), job.tolerance);
}

absl::Status Visitor::AbandonTransfers() {
  const absl::Status giving_up = Aborted("given up");
  const v1::Tensor tensor = Matrix::Random(300, 1000, random_).Inline();
  int pieces = 0;
  const auto half = [&]() -> absl::StatusOr<absl::string_view> {
    if (pieces++ > 0) return giving_up;
    return absl::string_view(tensor.data()).substr(tensor.data().size() / 2);
  };
  HONE_RETURN_IF_ERROR(
      Expect(giving_up.code(), client_->Upload(*session_, tensor, "cpu", half).status()));
  HONE_ASSIGN_OR_RETURN(const auto whole, client_->Upload(*session_, tensor, "cpu"));
  const std::string& handle = whole.tensor().handle();
  const auto download = client_->Download(handle, [&](absl::string_view) { return giving_up; });
  HONE_RETURN_IF_ERROR(Expect(giving_up.code(), download.status()));
  return client_->Release({handle});
}

absl::Status Visitor::ReleaseDuringCall() {
  Job job = NewJob();
  v1::Tensor& input = *job.request.mutable_inputs()->rbegin();
  HONE_ASSIGN_OR_RETURN(const auto sent, client_->Upload(*session_, input, job.request.device()));
  input = sent.tensor();
  auto released =
      std::async(std::launch::async, [&] { return client_->Release({input.handle()}); });
  const auto reply = client_->Execute(job.request);
  HONE_RETURN_IF_ERROR(released.get());
  return reply.ok() ? job.answer.Matches(reply->output().data(), job.tolerance)
                    : Expect(absl::StatusCode::kNotFound, reply.status());
}

absl::Status Visitor::AbandonTuning() {
  v1::TuneRequest request;
  *request.mutable_problem() = ProblemOf(NewJob().request);
  request.set_device("cpu");
  request.mutable_budget()->set_seconds(1000);
  HONE_ASSIGN_OR_RETURN(
      const client::Client impatient,
      client::Client::Connect(server_, {.timeout = absl::Milliseconds(10 + Below(500))}));
  const absl::Status status = impatient.Tune(request).status();
  // A small problem's configs may run out in that time.
  const bool expected =
      status.ok() || absl::IsDeadlineExceeded(status) || absl::IsCancelled(status);
  return expected ? absl::OkStatus() : status;
}

absl::Status Visitor::Query() {
  const Job job = NewJob();
  v1::ExplainRequest request;
  *request.mutable_problem() = ProblemOf(job.request);
  HONE_ASSIGN_OR_RETURN(const auto explained, client_->Explain(request));
  if (!std::ranges::equal(explained.output_shape(), job.answer.Header().shape())) {
    return Internal("Explain gave a wrong shape");
  }
  return Below(2) == 0 ? client_->ListEntries({}).status() : client_->ListMisses({}).status();
}

}  // namespace hone::soak
