#include <csignal>

#include "absl/strings/str_split.h"
#include "absl/time/time.h"
#include "nlohmann/json.hpp"
#include "tests/e2e/operations/fixture.h"
#include "tests/e2e/raw_call.h"

namespace hone::testing {
namespace {

using Monitoring = Operations;

TEST_F(Monitoring, MetricsCountWhatHappened) {
  const auto daemon = StartDaemon("--metrics 127.0.0.1:0 --max-resident-bytes 1MiB");
  const std::string log = daemon->err();
  const size_t host = log.find("http://") + 7;
  const std::string address = log.substr(host, log.find('/', host) - host);

  const client::Client client = Connect();
  const client::Session session = client.OpenSession().value();
  for (int i = 0; i < 2; ++i) ASSERT_TRUE(client.Execute(ConstantMatmul(8, 8, 8, 1, 1)).ok());
  Text("tune matmul --shape 8x8x8 --trials 3");
  ASSERT_TRUE(client.Execute(ConstantMatmul(8, 8, 8, 1, 1)).ok());
  ASSERT_FALSE(client.Execute({}).ok());
  scratch_.Write("s.csv", "op,shape\nmatmul,200x200x200\n");
  const auto scrape = [&] {
    return Start("/usr/bin/curl -sf --noproxy * http://" + address + "/metrics")->Wait().out;
  };

  const HeldCall call(client, session);
  const std::string page = scrape();
  for (const std::string line : {R"(hone_requests_total{code="OK",rpc="Execute"} 3)",
                                 R"(hone_requests_total{code="INVALID_ARGUMENT",rpc="Execute"} 1)",
                                 R"(hone_request_duration_seconds_count{rpc="Execute"} 4)",
                                 R"(hone_runs_total{device="cpu",origin="default"} 2)",
                                 R"(hone_runs_total{device="cpu",origin="tuned"} 1)",
                                 R"(hone_trials_total{device="cpu",outcome="ok"} 3)",
                                 R"(hone_resident_bytes{device="cpu"} 4096)",
                                 R"(hone_resident_limit_bytes{device="cpu"} 1048576)",
                                 R"(hone_jobs{kind="sweep",state="queued"} 0)",
                                 "hone_requests_in_flight 1", "hone_sessions 1"}) {
    EXPECT_TRUE(Holds(page, "\n" + line + "\n"));
  }
  EXPECT_TRUE(Holds(page, "\nprocess_resident_memory_bytes "));
  for (const std::string seconds : {"1000", "999"})
    Text("sweep s.csv --detach --seconds " + seconds);
  EXPECT_TRUE(Eventually([&] { return Holds(scrape(), R"(kind="sweep",state="running"} 1)"); }));
  EXPECT_TRUE(Holds(scrape(), R"(hone_jobs{kind="sweep",state="queued"} 1)"));

  EXPECT_TRUE(WillNotStart(1, "--metrics " + address, "already in use"));
  EXPECT_TRUE(WillNotStart(2, "--metrics 0.0.0.0:0", "--insecure"));
  EXPECT_TRUE(WillNotStart(2, "--metrics unix:metrics", "HOST:PORT"));
}

TEST_F(Monitoring, ACallersTextStaysOnItsLineOfTheLog) {
  v1::ExecuteRequest request = ConstantMatmul(1, 1, 1, 1, 1);
  const std::string device = "\"}\n{} \x1b %s Größe";
  request.set_device(device);
  auto daemon = StartDaemon();
  ASSERT_FALSE(Connect().Execute(request).ok());
  EXPECT_TRUE(Holds(daemon->Stop(SIGTERM).err, "'\"}\\n{} \\u001b %s Größe'"));
  EXPECT_FALSE(Holds(daemon->err(), "metrics"));

  daemon = StartDaemon("--log-format json --log-level debug --cache caf\xE9.db");
  ASSERT_FALSE(Connect().Execute(request).ok());
  ASSERT_TRUE(Connect().ListDevices().ok());
  const std::string log = daemon->Stop(SIGTERM).err;
  std::vector<Json> calls;
  for (const absl::string_view line : absl::StrSplit(log, '\n', absl::SkipEmpty())) {
    const Json event = Json::parse(line);
    absl::Time time;
    EXPECT_TRUE(absl::ParseTime(absl::RFC3339_full, event["time"].get<std::string>(), &time, {}));
    EXPECT_TRUE(event["message"].is_string());
    if (event.contains("rpc")) calls.push_back(event);
  }
  ASSERT_EQ(calls.size(), 2);
  EXPECT_EQ(calls[0]["level"], "info");
  EXPECT_EQ(calls[0]["code"], "NOT_FOUND");
  EXPECT_TRUE(Holds(calls[0]["error"], device));
  EXPECT_EQ(calls[1]["rpc"], "ListDevices");
  EXPECT_EQ(calls[1]["code"], "OK");
  EXPECT_TRUE(calls[1]["duration_ms"].is_number());
  EXPECT_TRUE(WillNotStart(2, "--log-format json --token-file gone", R"("level":"error")"));
}

TEST_F(Monitoring, AMethodThatACallerMadeUpIsNotALabel) {
  scratch_.Write("tokens", "query q\n");
  const auto daemon = StartDaemon("--token-file tokens");
  EXPECT_TRUE(absl::IsUnauthenticated(RawCall(server_, "/hone.v1.Hone/MadeUp", "").status()));
  EXPECT_TRUE(Holds(daemon->err(), "unknown ended with UNAUTHENTICATED"));
}

TEST_F(Monitoring, DevicesSaysWhyAGpuIsMissing) {
  // Any library will do for a driver that finds no GPU.
  std::filesystem::copy_file(HONE_FAULTS_LIBRARY, scratch_.Path("libnvidia-opencl.so.1"));
  environment_.push_back("LD_LIBRARY_PATH=" + scratch_.folder());
  EXPECT_TRUE(Fails(0, "devices", "NVIDIA's OpenCL driver is installed but not registered"));
  EXPECT_TRUE(Fails(2, "explain softmax --shape 2 --device gpu", "libnvidia-opencl.so.1"));

  scratch_.Write("no-drivers/nvidia.icd", "libnvidia-opencl.so.1\n");
  scratch_.Write("no-drivers/old.icd", "libremoved.so\n");
  const Exit exit = Hone("devices");
  EXPECT_TRUE(Holds(exit.err, "NVIDIA's OpenCL driver is registered but finds no GPU"));
  EXPECT_TRUE(Holds(exit.err, "old.icd registers a driver that cannot be loaded: libremoved.so"));
}

}  // namespace
}  // namespace hone::testing
