#include "nlohmann/json.hpp"
#include "tests/e2e/operations/fixture.h"
#include "tests/e2e/raw_call.h"

namespace hone::testing {
namespace {

using enum absl::StatusCode;
using Limits = Operations;

TEST_F(Limits, SizesTakeSuffixesAndABadLimitIsNamed) {
  const std::pair<std::string, int64_t> sizes[] = {
      {"010", 10}, {"2KB", 2000}, {"1.5MiB", 3 << 19}, {"4g", int64_t{4} << 30}};
  for (const auto& [text, bytes] : sizes) {
    const auto daemon = StartDaemon("--max-resident-bytes " + text);
    EXPECT_EQ(Connect().ListDevices()->devices(0).resident_limit_bytes(), bytes) << text;
  }
  for (const std::string bad : {"--max-tensor-bytes 4GiBs", "--max-tensor-bytes 99999999999TiB",
                                "--max-tensor-bytes -1", "--max-rank 7", "--max-plans 0"}) {
    EXPECT_TRUE(WillNotStart(2, bad, bad.substr(0, bad.find(' ')) + ": '"));
  }
}

TEST_F(Limits, TensorBytesAndRankBindEveryKindOfWork) {
  const auto daemon = StartDaemon("--max-tensor-bytes 4KiB --max-rank 3");
  struct Excess {
    int code;
    std::string op, shape, flag;
  };
  const Excess excesses[] = {{1, "softmax", "1025", "--max-tensor-bytes"},
                             {1, "matmul", "33x33x1", "--max-tensor-bytes"},
                             {2, "softmax", "1x1x1x2", "--max-rank"}};
  for (const auto& [code, op, shape, flag] : excesses) {
    for (const std::string command : {"run -o y.npy", "tune", "bench", "explain", "configs"}) {
      EXPECT_TRUE(Fails(code, command + " " + op + " --shape " + shape, flag));
    }
    scratch_.Write("s.csv", "op,shape\nsoftmax,8\n" + op + "," + shape + "\n");
    EXPECT_TRUE(Fails(code, "sweep s.csv", flag));
  }
  EXPECT_TRUE(Fails(1, "tune softmax --shape 16777216x16777216", "--max-tensor-bytes"));
  EXPECT_TRUE(Fails(2, "tune softmax --shape 4294967296x4294967296", "2^48"));
  Text("run softmax --shape 2x2x256 -o y.npy --tune never");

  const client::Client client = Connect();
  const client::Session session = client.OpenSession().value();
  v1::Tensor tensor = ConstantMatmul(1, 1, 1025, 1, 1).inputs(0);
  EXPECT_TRUE(
      Refused(client.Upload(session, tensor).status(), kResourceExhausted, "--max-tensor-bytes"));
  v1::ExecuteChainRequest chain;
  v1::Step& step = *chain.add_steps();
  step.mutable_op()->mutable_softmax();
  *step.add_inputs() = tensor;
  EXPECT_TRUE(
      Refused(client.ExecuteChain(chain).status(), kResourceExhausted, "--max-tensor-bytes"));
  for (int i = 0; i < 2; ++i) tensor.add_shape(1);
  *step.mutable_inputs(0) = tensor;
  EXPECT_TRUE(Refused(client.ExecuteChain(chain).status(), kInvalidArgument, "--max-rank"));
  EXPECT_TRUE(Refused(client.Upload(session, tensor).status(), kInvalidArgument, "--max-rank"));
  EXPECT_EQ(Ask("jobs")["jobs"].size(), 0);
}

TEST_F(Limits, LargeScratchCountsAgainstResidentMemory) {
  environment_.clear();
  // It holds the larger B once, but this family packs a copy.
  const auto daemon = StartDaemon("--max-resident-bytes 68MiB");
  const std::string run = "run matmul -o y.npy --tune never --device opencl:0 --config reshaped ";
  Text(run + "--shape 4x64x64");
  EXPECT_TRUE(Fails(1, run + "--shape 4x4200x4200", "scratch memory"));
}

TEST_F(Limits, ResidentMemoryAndSessionsComeBackWhenFreed) {
  const auto daemon = StartDaemon("--max-resident-bytes 64KiB --max-sessions 1");
  const client::Client client = Connect();
  const v1::Tensor tensor = ConstantMatmul(10, 1, 1024, 1, 1).inputs(0);
  for (int round = 0; round < 2; ++round) {
    const client::Session session = client.OpenSession().value();
    EXPECT_TRUE(Refused(client.OpenSession().status(), kResourceExhausted, "--max-sessions"));
    EXPECT_TRUE(client.Upload(session, tensor).ok());
    EXPECT_TRUE(Refused(client.Upload(session, tensor).status(), kResourceExhausted,
                        "--max-resident-bytes"));
  }
}

TEST_F(Limits, RequestsInFlightLeaveSessionsOutAndRefuseBeforeReading) {
  const auto daemon = StartDaemon("--max-requests 2");
  const client::Client client = Connect();
  const client::Session sessions[] = {client.OpenSession().value(), client.OpenSession().value(),
                                      client.OpenSession().value()};
  HeldCall first(client, sessions[0]);
  // Not another HeldCall, whose polling could take the last place from it.
  const auto second = Start("hone tune softmax --shape 8x100 --seconds 1000");
  ASSERT_TRUE(Eventually([&] { return !Descendants(daemon->pid()).empty(); }));

  constexpr int64_t kElements = 24 << 20;
  const int64_t before = PeakBytes(daemon->pid());
  EXPECT_TRUE(Refused(client.Execute(ConstantMatmul(kElements, 1, 1, 1, 1)).status(),
                      kResourceExhausted, "--max-requests"));
  EXPECT_LT(PeakBytes(daemon->pid()) - before, kElements * 4 / 3);
  EXPECT_EQ(client.OpenSession().status(), absl::OkStatus());
  EXPECT_EQ(RawCall(server_, "/inference.GRPCInferenceService/ServerLive", "").status(),
            absl::OkStatus());
  EXPECT_EQ(first.Finish(), absl::OkStatus());
  EXPECT_TRUE(client.Execute(ConstantMatmul(2, 2, 2, 1, 1)).ok());
}

TEST_F(Limits, AMessagePastTheBufferIsDropped) {
  const auto daemon = StartDaemon("--max-buffered-bytes 16MiB");
  const client::Client client = Connect();
  constexpr int64_t kElements = 24 << 20;
  const int64_t before = PeakBytes(daemon->pid());
  EXPECT_TRUE(Refused(client.Execute(ConstantMatmul(kElements, 1, 1, 1, 1)).status(),
                      kResourceExhausted, "--max-buffered-bytes"));
  EXPECT_LT(PeakBytes(daemon->pid()) - before, kElements * 4 / 2);
  EXPECT_TRUE(Connect().Execute(ConstantMatmul(1 << 20, 1, 1, 1, 1)).ok());
}

TEST_F(Limits, RepliesInFlightShareOneBudget) {
  AllowFaults();
  const auto daemon = StartDaemon("--max-reply-bytes 1000");
  const client::Client client = Connect();
  v1::ExecuteRequest request = ConstantMatmul(12, 12, 1, 1, 1);
  const v1::ExecuteRequest on_cpu = request;
  request.set_device("opencl:0");
  EXPECT_TRUE(Refused(client.Execute(ConstantMatmul(16, 16, 1, 1, 1)).status(), kResourceExhausted,
                      "--max-reply-bytes"));

  Inject("hung-launch");
  auto held = std::async(std::launch::async, [&] { return client.Execute(request).status(); });
  EXPECT_TRUE(Eventually([&] { return Holds(scratch_.Read("opencl-calls"), "hung"); }));
  EXPECT_TRUE(
      Refused(client.Execute(on_cpu).status(), kResourceExhausted, "other replies take 576"));
  Mend("hung-launch");
  EXPECT_EQ(held.get(), absl::OkStatus());
  EXPECT_TRUE(Eventually([&] { return client.Execute(on_cpu).ok(); }));
}

TEST_F(Limits, ASweepFilePastItsSizeIsRefused) {
  const auto daemon = StartDaemon();
  v1::StartSweepRequest request;
  request.mutable_sweep()->set_content("op,shape\n" + std::string(3 << 20, '\n'));
  EXPECT_TRUE(Refused(Connect().StartSweep(request).status(), kInvalidArgument, "3 MiB"));
}

TEST_F(Limits, QueuedJobsAndMissesKeepTheMostUsed) {
  const auto daemon = StartDaemon("--max-queued-jobs 1 --max-misses 2");
  scratch_.Write("s.csv", "op,shape\nmatmul,200x200x200\n");
  Text("sweep s.csv --seconds 1000 --detach");
  EXPECT_TRUE(Fails(1, "sweep s.csv --seconds 999 --detach", "--max-queued-jobs"));

  const client::Client client = Connect();
  for (const int m : {3, 3, 3, 1, 2, 2}) {
    v1::ExecuteRequest request = ConstantMatmul(m, 5, 5, 1, 1);
    request.set_tune(v1::TUNE_MODE_BACKGROUND);
    ASSERT_TRUE(client.Execute(request).ok());
    ASSERT_TRUE(client.ListMisses({}).ok());
  }
  const Json misses = Ask("cache misses")["misses"];
  ASSERT_EQ(misses.size(), 2);
  EXPECT_EQ(misses[0]["requests"], 3);
  const Json jobs = Ask("jobs")["jobs"];
  ASSERT_EQ(jobs.size(), 2);
  EXPECT_EQ(jobs[1]["requests"], 3);
}

TEST_F(Limits, OnlySoManyPlansAreKept) {
  AllowFaults();
  const auto daemon = StartDaemon("--max-plans 2");
  const client::Client client = Connect();
  const auto builds = [&](double alpha) {
    v1::ExecuteRequest request = ConstantMatmul(4, 4, 4, 1, 1);
    request.set_device("opencl:0");
    request.mutable_op()->mutable_matmul()->set_alpha(alpha);
    const size_t before = scratch_.Read("opencl-calls").size();
    EXPECT_EQ(client.Execute(request).value().output().data(),
              BytesOf(std::vector<float>(16, 4 * alpha)));
    return scratch_.Read("opencl-calls").size() > before;
  };
  EXPECT_TRUE(builds(2));
  EXPECT_TRUE(builds(3));
  EXPECT_FALSE(builds(2));
  EXPECT_TRUE(builds(4));
  EXPECT_FALSE(builds(2));
  EXPECT_TRUE(builds(3));
}

}  // namespace
}  // namespace hone::testing
