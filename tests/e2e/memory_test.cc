// Resident tensors, chains and shared memory, through the real daemon.

#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <atomic>
#include <csignal>
#include <cstring>
#include <fstream>
#include <thread>

#include "absl/time/clock.h"
#include "client/npy.h"
#include "client/tensor.h"
#include "tests/e2e/fixture.h"

namespace hone::testing {
namespace {

class DataPath : public EndToEnd {
 protected:
  int64_t Used() const { return client_.ListDevices().value().devices(0).resident_bytes(); }

  v1::Tensor Upload(const v1::Tensor& tensor) const {
    return client_.Upload(*session_, tensor).value().tensor();
  }

  // ConstantMatmul, with both operands resident.
  v1::ExecuteRequest ResidentMatmul(int64_t m, int64_t n, int64_t k, float a, float b) const {
    v1::ExecuteRequest request = ConstantMatmul(m, n, k, a, b);
    for (v1::Tensor& input : *request.mutable_inputs()) input = Upload(input);
    return request;
  }

  static ::testing::AssertionResult Is(const absl::Status& status, absl::StatusCode code,
                                       const std::string& cause) {
    if (status.code() != code) return ::testing::AssertionFailure() << status;
    return Holds(std::string(status.message()), cause);
  }

  static constexpr auto kInvalid = absl::StatusCode::kInvalidArgument;
  static constexpr auto kNotFound = absl::StatusCode::kNotFound;

  std::unique_ptr<Process> daemon_ = StartDaemon();
  client::Client client_ = Connect();
  std::optional<client::Session> session_ = client_.OpenSession().value();
};

TEST_F(DataPath, TensorsOfAnySizeGoUpAndComeBack) {
  for (const int64_t count : {0, 1, 1 << 18, (3 << 18) + 5}) {
    std::vector<float> values(count);
    for (int64_t i = 0; i < count; ++i) values[i] = i;
    const v1::Tensor tensor =
        client::ToTensor({client::NpyType::kFloat32, {count}, BytesOf(values)}, v1::DTYPE_F32)
            .value();
    const std::string handle = Upload(tensor).handle();
    EXPECT_TRUE(client_.Download(handle).value().SerializeAsString() == tensor.SerializeAsString());
    EXPECT_EQ(client_.Release({handle}), absl::OkStatus());
    EXPECT_TRUE(Is(client_.Download(handle).status(), kNotFound, handle));
  }
  EXPECT_EQ(Used(), 0);
}

TEST_F(DataPath, AKeptResultFeedsTheNextCall) {
  v1::ExecuteRequest request = ResidentMatmul(8, 8, 8, 1, 2);
  request.mutable_destination()->set_keep_in_session(session_->id());
  const std::string first = client_.Execute(request).value().output().handle();

  // A bare handle will do, and the call that reads it may release it.
  request.mutable_inputs(0)->Clear();
  request.mutable_inputs(0)->set_handle(first);
  request.add_release(first);
  request.clear_destination();
  EXPECT_EQ(client_.Execute(request).value().output().data(), BytesOf(std::vector(64, 256.0f)));
  EXPECT_TRUE(Is(client_.Execute(request).status(), kNotFound, first));

  EXPECT_TRUE(Holds(client_.ListMisses({}).value().misses(0).problem(), "--constant-b"));
}

TEST_F(DataPath, AChainReshapesAndReportsEachStep) {
  const v1::ExecuteRequest product = ResidentMatmul(4, 6, 3, 1, 1);
  v1::ExecuteChainRequest request;
  *request.add_steps()->mutable_inputs() = product.inputs();
  request.mutable_steps(0)->mutable_op()->mutable_matmul();
  v1::Tensor& scores = *request.add_steps()->add_inputs();
  request.mutable_steps(1)->mutable_op()->mutable_softmax();
  scores.set_step(0);
  scores.add_shape(3);
  scores.add_shape(8);
  const v1::ExecuteChainResponse reply = client_.ExecuteChain(request).value();
  ASSERT_EQ(reply.steps_size(), 2);
  EXPECT_EQ(reply.kernel_us(), reply.steps(0).kernel_us() + reply.steps(1).kernel_us());
  const client::NpyArray result = client::ToArray(reply.output());
  EXPECT_EQ(result.shape, (std::vector<int64_t>{3, 8}));
  float last = 0;
  std::memcpy(&last, &result.data[23 * sizeof last], sizeof last);
  EXPECT_NEAR(last, 0.125, 1e-5);

  scores.set_step(1);
  EXPECT_TRUE(Is(client_.ExecuteChain(request).status(), kInvalid, "not an earlier step"));
  request.clear_steps();
  EXPECT_TRUE(Is(client_.ExecuteChain(request).status(), kInvalid, "1 to 1024 steps"));
}

TEST_F(DataPath, AWrongUploadOrOperandIsNamedAndHoldsNothing) {
  v1::Tensor tensor = ConstantMatmul(4, 4, 4, 1, 1).inputs(0);
  EXPECT_TRUE(Is(client_.Upload(*session_, tensor, "tpu").status(), kNotFound, "tpu"));
  const auto refusal = [&](int64_t rows) {
    tensor.set_shape(0, rows);
    return client_.Upload(*session_, tensor).status();
  };
  EXPECT_TRUE(Is(refusal(5), kInvalid, "80 bytes, but 64"));
  EXPECT_TRUE(Is(refusal(3), kInvalid, "48 bytes, but 64 bytes were given so far"));
  EXPECT_TRUE(Is(refusal(-1), kInvalid, "negative"));
  EXPECT_TRUE(Is(refusal(INT64_MAX), kInvalid, "limit"));
  EXPECT_TRUE(Is(refusal(int64_t{1} << 40), absl::StatusCode::kResourceExhausted, "tensor bytes"));
  EXPECT_EQ(Used(), 0);

  const v1::ExecuteRequest good = ResidentMatmul(4, 4, 4, 1, 1);
  const int64_t held = Used();
  v1::ExecuteRequest bad = good;
  for (v1::Tensor& input : *bad.mutable_inputs()) input.set_dtype(v1::DTYPE_F16);
  EXPECT_TRUE(Is(client_.Execute(bad).status(), kInvalid, "A holds f32"));
  bad = good;
  bad.mutable_inputs(0)->set_shape(0, 5);
  EXPECT_TRUE(Is(client_.Execute(bad).status(), kInvalid, "80 bytes, but 64"));
  bad = good;
  bad.mutable_destination()->set_keep_in_session("nonesuch");
  EXPECT_TRUE(Is(client_.Execute(bad).status(), kNotFound, "session 'nonesuch'"));
  EXPECT_EQ(Used(), held);

  EXPECT_TRUE(Is(client_.Release({"nonesuch", good.inputs(0).handle()}), kNotFound, "nonesuch"));
  EXPECT_LT(Used(), held);
}

TEST_F(DataPath, AReplyTooLargeForAMessageIsRefusedBeforeItRuns) {
  EXPECT_TRUE(Is(client_.Execute(ConstantMatmul(30000, 30000, 1, 1, 1)).status(),
                 absl::StatusCode::kResourceExhausted, "limit for a reply"));
}

TEST_F(DataPath, AnUploadThatIsGivenUpFreesItsTensor) {
  const v1::Tensor tensor = ConstantMatmul(64, 1, 64, 1, 1).inputs(0);
  const auto give_up = [&]() -> absl::StatusOr<absl::string_view> {
    EXPECT_TRUE(Eventually([&] { return Used() > 0; }));
    return absl::DataLossError("the file went away");
  };
  EXPECT_TRUE(absl::IsDataLoss(client_.Upload(*session_, tensor, "cpu", give_up).status()));
  EXPECT_TRUE(Eventually([&] { return Used() == 0; }));
}

TEST_F(DataPath, ASessionOutlastsTheTimeoutAndEndsWithItsClient) {
  constexpr absl::Duration kTimeout = absl::Milliseconds(200);
  const auto hasty = client::Client::Connect(server_, {.timeout = kTimeout}).value();
  ASSERT_TRUE(Eventually([&] {
    const absl::StatusOr<client::Session> opened = hasty.OpenSession();
    if (opened.ok()) session_ = *opened;
    return opened.ok();
  }));
  const v1::ExecuteRequest request = ResidentMatmul(4, 4, 4, 1, 1);
  absl::SleepFor(2 * kTimeout);  // at least; a longer wait changes nothing
  EXPECT_EQ(client_.Execute(request).status(), absl::OkStatus());
  session_.reset();
  EXPECT_TRUE(Eventually([&] { return Used() == 0; }));

  // This one waits for the rest of its file, with the tensor allocated.
  ASSERT_EQ(mkfifo(scratch_.Path("x.npy").c_str(), 0600), 0);
  const auto other = Start("hone run softmax x.npy -o y.npy");
  std::ofstream pipe(scratch_.Path("x.npy"));
  pipe << client::NpyPreamble(client::NpyType::kFloat32, {2048, 1024}) << std::flush;
  EXPECT_TRUE(Eventually([&] { return Used() > 0; }));
  other->Stop(SIGKILL);
  EXPECT_TRUE(Eventually([&] { return Used() == 0; }));
}

TEST_F(DataPath, ReleasingDuringACallNeverSpoilsIt) {
  const std::string expected = BytesOf(std::vector(128 * 128, 768.0f));
  for (int round = 0; round < 20; ++round) {
    const v1::ExecuteRequest request = ResidentMatmul(128, 128, 128, 2, 3);
    std::atomic<bool> running = false;
    std::jthread caller([&] {
      absl::StatusOr<v1::ExecuteResponse> reply;
      for (; (reply = client_.Execute(request)).ok(); running = true) {
        EXPECT_TRUE(reply->output().data() == expected);
      }
      EXPECT_TRUE(absl::IsNotFound(reply.status())) << reply.status();
      running = true;
    });
    while (!running) std::this_thread::yield();
    EXPECT_TRUE(client_.Release({request.inputs(0).handle(), request.inputs(1).handle()}).ok());
    // It would take over their buffers, were they free too soon.
    Upload(ConstantMatmul(128, 128, 128, 9, 9).inputs(0));
  }
}

TEST_F(DataPath, SharedMemoryCarriesOperandsAndResults) {
  const client::SharedRegion region = client_.CreateRegion(*session_, 1000).value();
  v1::ExecuteRequest request = ConstantMatmul(4, 4, 4, 2, 3);
  const auto shared_result = [&](int64_t a_at, int64_t result_at) {
    *request.mutable_inputs(0)->mutable_shared() = region.At(a_at);
    *request.mutable_destination()->mutable_shared() = region.At(result_at);
    return client_.Execute(request).status();
  };
  for (const int misalignment : {0, 1}) {
    std::memcpy(&region.bytes()[misalignment], BytesOf(std::vector(16, 2.0f)).data(), 64);
    ASSERT_EQ(shared_result(misalignment, 936 - misalignment), absl::OkStatus());
    EXPECT_EQ(std::string(reinterpret_cast<char*>(&region.bytes()[936 - misalignment]), 64),
              BytesOf(std::vector(16, 24.0f)));
  }
  EXPECT_TRUE(Is(shared_result(0, 937), kInvalid, "its region has 1000 bytes"));
  EXPECT_TRUE(Is(shared_result(-4, 500), kInvalid, "A takes 64 bytes at offset -4"));
  EXPECT_TRUE(Is(shared_result(INT64_MAX, 500), kInvalid, "A takes 64 bytes"));
  EXPECT_TRUE(Is(shared_result(0, 60), kInvalid, "overlap"));

  // A client that connects and says nothing keeps nobody waiting.
  sockaddr_un name = {.sun_family = AF_UNIX};
  scratch_.Path("socket.memory").copy(name.sun_path, sizeof name.sun_path - 1);
  const int silent = socket(AF_UNIX, SOCK_SEQPACKET, 0);
  ASSERT_EQ(connect(silent, reinterpret_cast<sockaddr*>(&name), sizeof name), 0);
  EXPECT_EQ(client::SharedRegion::Map(scratch_.Path("socket"), region.id()).value().bytes()[999],
            region.bytes()[999]);
  close(silent);

  EXPECT_EQ(client_.Release({region.id()}), absl::OkStatus());
  EXPECT_TRUE(Is(shared_result(0, 500), kNotFound, region.id()));
  EXPECT_TRUE(Is(client::SharedRegion::Map(scratch_.Path("socket"), region.id()).status(),
                 kNotFound, region.id()));
  EXPECT_EQ(Used(), 0);
}

TEST_F(DataPath, OnlyTheOwnerOfAUnixSocketSharesMemory) {
  namespace fs = std::filesystem;
  EXPECT_EQ(fs::status(scratch_.Path("socket.memory")).permissions(),
            fs::perms::owner_read | fs::perms::owner_write);
  EXPECT_EQ(daemon_->Stop(SIGTERM).code, 0);
  EXPECT_FALSE(scratch_.Has("socket.memory"));

  const auto on_port = Start("honed --listen 127.0.0.1:0 --cache cache.db");
  ASSERT_TRUE(Eventually([&] { return Holds(on_port->err(), "listening on"); }));
  const std::string log = on_port->err();
  const size_t at = log.rfind("127.0.0.1:");
  const auto remote =
      client::Client::Connect(log.substr(at, log.find_first_not_of("0123456789.:", at) - at));
  EXPECT_TRUE(Is(remote->CreateRegion(remote->OpenSession().value(), 64).status(),
                 absl::StatusCode::kFailedPrecondition, "Unix socket"));
}

TEST_F(DataPath, RunStreamsLargeFiles) {
  constexpr int64_t kRows = 1500, kDepth = 1024;
  std::vector<float> a(kRows * kDepth), b(kDepth * kDepth);
  for (size_t i = 0; i < a.size(); ++i) a[i] = i % 251;
  for (int64_t i = 0; i < kDepth; ++i) b[i * kDepth + i] = 1;
  SaveFloats("a.npy", {kRows, kDepth}, a);
  SaveFloats("b.npy", {kDepth, kDepth}, b);
  for (const std::string dtype : {"f32", "bf16"}) {
    Text("run matmul a.npy b.npy -o y.npy --tune never --dtype " + dtype);
    EXPECT_TRUE(LoadFloats("y.npy") == a) << dtype;
  }
  Text("run matmul b.npy a.npy --transpose-b -o y.npy --tune never");
  EXPECT_FALSE(Holds(Text("cache misses"), "constant-b")) << "streaming is not the user's choice";

  std::filesystem::resize_file(scratch_.Path("a.npy"), 5 << 20);
  EXPECT_TRUE(Fails(2, "run softmax a.npy -o z.npy", "a.npy is cut short"));
  EXPECT_FALSE(scratch_.Has("z.npy"));
  EXPECT_TRUE(Eventually([&] { return Used() == 0; }));
}

}  // namespace
}  // namespace hone::testing
