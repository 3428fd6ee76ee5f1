// honed as a gRPC server and as a process.

#include <csignal>
#include <filesystem>
#include <thread>

#include "tests/e2e/fixture.h"
#include "tests/e2e/raw_call.h"

namespace hone::testing {
namespace {

using Daemon = EndToEnd;

TEST_F(Daemon, AnswersHealthAndReflection) {
  const auto daemon = StartDaemon();
  const std::string serving = "\x08\x01";
  for (const char* service : {"", "hone.v1.Hone"}) {
    EXPECT_EQ(RawCall(server_, "/grpc.health.v1.Health/Check", StringField(1, service)).value(),
              serving);
  }
  EXPECT_TRUE(absl::IsNotFound(
      RawCall(server_, "/grpc.health.v1.Health/Check", StringField(1, "no.Such")).status()));
  EXPECT_TRUE(
      Holds(RawCall(server_, kReflect, StringField(kListServices, "*")).value(), "hone.v1.Hone"));
  EXPECT_TRUE(
      Holds(RawCall(server_, kReflect, StringField(kFileContainingSymbol, "hone.v1.Hone")).value(),
            "kernel_us"));
  const std::string question = StringField(kFileContainingSymbol, "hone.v1.Hone");
  EXPECT_EQ(RawCall(server_, "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo", question),
            RawCall(server_, kReflect, question));
}

TEST_F(Daemon, RefusesMalformedRequests) {
  const auto daemon = StartDaemon();
  const client::Client client = Connect();
  const auto refuses = [&](const std::string& cause, void (*spoil)(v1::ExecuteRequest&)) {
    v1::ExecuteRequest request = ConstantMatmul(2, 3, 4, 1, 1);
    spoil(request);
    const absl::Status status = client.Execute(request).status();
    EXPECT_TRUE(absl::IsInvalidArgument(status) || absl::IsNotFound(status)) << status;
    EXPECT_TRUE(Holds(std::string(status.message()), cause));
  };
  refuses("no operator", [](auto& r) { r.clear_op(); });
  refuses("not 0", [](auto& r) { r.clear_inputs(); });
  refuses("47", [](auto& r) { r.mutable_inputs(1)->mutable_data()->pop_back(); });
  refuses("negative", [](auto& r) { r.mutable_inputs(0)->set_shape(0, -2); });
  refuses("2^48", [](auto& r) { r.mutable_inputs(0)->set_shape(0, INT64_MAX); });
  refuses("B holds f16", [](auto& r) { r.mutable_inputs(1)->set_dtype(v1::DTYPE_F16); });
  refuses("TuneMode 9", [](auto& r) { r.set_tune(static_cast<v1::TuneMode>(9)); });
  refuses("%%%", [](auto& r) { r.set_device(std::string(100000, '%')); });
  EXPECT_FALSE(RawCall(server_, "/hone.v1.Hone/Execute", "\xff\xff\xff").ok());

  v1::ImportCacheRequest unfinished;
  unfinished.set_name("a.json");
  unfinished.set_chunk(client.ExportCache({})->content);
  EXPECT_TRUE(absl::IsInvalidArgument(
      RawCall(server_, "/hone.v1.Hone/ImportCache", unfinished.SerializeAsString()).status()));
  EXPECT_TRUE(client.Execute(ConstantMatmul(2, 3, 4, 1, 1)).ok());
}

TEST_F(Daemon, CarriesTensorsPastGrpcsDefaultLimit) {
  const auto daemon = StartDaemon();
  constexpr int kRows = 2 << 20;
  const auto reply = Connect().Execute(ConstantMatmul(kRows, 1, 1, 2, 3));
  ASSERT_TRUE(reply.ok()) << reply.status();
  EXPECT_TRUE(reply->output().data() == BytesOf(std::vector<float>(kRows, 6)));
}

TEST_F(Daemon, ClientsThatTimeOutWhileTheyDialLeaveNoConnection) {
  const auto daemon = StartDaemon();
  const client::Client lasting = Connect();
  ASSERT_TRUE(lasting.ListDevices().ok());
  const auto descriptors = [] {
    return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
  };
  const auto before = descriptors();
  for (int i = 0; i < 200; ++i) {
    const auto hasty = client::Client::Connect(server_, {.timeout = absl::Microseconds(5 * i + 1)});
    hasty->ListDevices().IgnoreError();
  }
  EXPECT_LT(descriptors(), before + 5);
}

TEST_F(Daemon, GivesConcurrentClientsTheirOwnAnswersWhileItTunes) {
  const auto daemon = StartDaemon();
  const auto tuning = Start("hone tune matmul --shape 33x20x50 --trials 8");
  std::vector<std::jthread> clients;
  for (int c = 1; c <= 8; ++c) {
    clients.emplace_back([client = Connect(), c] {
      for (int i = 0; i < 40; ++i) {
        const int m = 30 + i % 5;
        const auto reply = client.Execute(ConstantMatmul(m, 20, 50, c, i));
        ASSERT_TRUE(reply.ok()) << reply.status();
        ASSERT_TRUE(reply->output().data() == BytesOf(std::vector<float>(m * 20, 50 * c * i)));
        ASSERT_FALSE(client.Explain({}).ok());
      }
    });
  }
  EXPECT_EQ(tuning->Wait().code, 0);
}

TEST_F(Daemon, AnObserverSeesEachTrialAndCanCancel) {
  const auto daemon = StartDaemon();
  v1::TuneRequest request;
  *request.mutable_problem() = SoftmaxProblem(8, 1000);
  request.mutable_budget()->set_seconds(1000);
  int64_t trials = 0;
  const auto result = Connect().Tune(request, [&](const v1::TuneProgress& progress) {
    EXPECT_EQ(progress.trials(), ++trials);
    EXPECT_GT(progress.best_us(), 0);
    return trials < 3;
  });
  EXPECT_TRUE(absl::IsCancelled(result.status())) << result.status();
  EXPECT_EQ(trials, 3);
}

TEST_F(Daemon, SigtermEndsItCleanlyDuringATuning) {
  const auto daemon = StartDaemon();
  const client::Client idle = Connect();
  ASSERT_TRUE(idle.ListDevices().ok());
  const auto tuning = Start("hone tune matmul --shape 300x300x300 --seconds 1000");
  std::vector<pid_t> workers;
  ASSERT_TRUE(Eventually([&] { return !(workers = Descendants(daemon->pid())).empty(); }));

  EXPECT_EQ(daemon->Stop(SIGTERM).code, 0);
  const Exit exit = tuning->Wait();
  EXPECT_EQ(exit.code, 1);
  EXPECT_TRUE(Holds(exit.err, "unavailable"));
  EXPECT_TRUE(std::ranges::none_of(workers, IsAlive));
  EXPECT_FALSE(scratch_.Has("socket"));
  EXPECT_FALSE(scratch_.Has("socket.lock"));
}

TEST_F(Daemon, KeepsItsSocketFromOtherUsersAndDaemons) {
  const auto daemon = StartDaemon();
  EXPECT_EQ(std::filesystem::status(scratch_.Path("socket")).permissions() &
                ~std::filesystem::perms::owner_all,
            std::filesystem::perms::none);
  // The second time, the first daemon is known only by its answering.
  for (int attempt = 0; attempt < 2; ++attempt) {
    const Exit second = Start("honed --cache other.db --listen " + server_)->Wait();
    EXPECT_EQ(second.code, 1);
    EXPECT_TRUE(Holds(second.err, "already in use"));
    std::filesystem::remove(scratch_.Path("socket.lock"));
  }
  EXPECT_FALSE(scratch_.Has("other.db"));
  Text("devices");

  scratch_.Write("notes", "precious");
  EXPECT_TRUE(Holds(Start("honed --listen unix:notes")->Wait().err, "not a socket"));
  EXPECT_EQ(scratch_.Read("notes"), "precious");
}

TEST_F(Daemon, ServesOnTcpAndKeepsItsPort) {
  environment_.push_back("http_proxy=http://127.0.0.1:0");
  environment_.push_back("no_proxy=");
  const auto daemon = Start("honed --listen 127.0.0.1:0");
  ASSERT_TRUE(Eventually([&] { return Holds(daemon->err(), "listening on"); }));
  const std::string log = daemon->err();
  const std::string port = std::to_string(std::stoi(log.substr(log.rfind(':') + 1)));
  for (const std::string host : {"127.0.0.1:", "localhost:"}) {
    const Exit second = Start("honed --listen " + host + port)->Wait();
    EXPECT_EQ(second.code, 1);
    EXPECT_TRUE(Holds(second.err, "already in use"));
  }
  EXPECT_TRUE(Holds(Text("devices --server 127.0.0.1:" + port), "cpu"));

  const Exit exposed = Start("honed --listen 0.0.0.0:" + port)->Wait();
  EXPECT_EQ(exposed.code, 2);
  EXPECT_TRUE(Holds(exposed.err, "--insecure"));
}

TEST_F(Daemon, WithNoOpenClDriverSaysSoAndServesOnTheCpu) {
  const auto daemon = StartDaemon();
  EXPECT_TRUE(Holds(daemon->err(), "OpenCL"));
  EXPECT_TRUE(Fails(0, "devices", "OpenCL"));
  EXPECT_EQ(Connect().ListDevices()->devices_size(), 1);
  EXPECT_TRUE(Holds(Text("run softmax --shape 2x3 -o y.npy --tune never"), "device  cpu"));
  EXPECT_TRUE(Fails(2, "explain softmax --shape 2x3 --device gpu", "GPU"));
}

}  // namespace
}  // namespace hone::testing
