#include <csignal>
#include <thread>

#include "nlohmann/json.hpp"
#include "tests/e2e/operations/fixture.h"

namespace hone::testing {
namespace {

using enum absl::StatusCode;

class DeviceFaults : public Operations {
 protected:
  DeviceFaults() { AllowFaults(); }

  static v1::ExecuteRequest Product(double alpha, const std::string& device = "opencl:0") {
    v1::ExecuteRequest request = ConstantMatmul(4, 4, 4, 1, 1);
    request.set_device(device);
    request.mutable_op()->mutable_matmul()->set_alpha(alpha);
    return request;
  }

  // A wrong answer fails the test.
  absl::Status Multiply(const v1::ExecuteRequest& request) const {
    const auto reply = Connect().Execute(request);
    const std::vector<float> right(16, 4 * request.op().matmul().alpha());
    EXPECT_TRUE(!reply.ok() || reply->output().data() == BytesOf(right));
    return reply.status();
  }

  v1::Tensor Resident(const client::Session& session, const std::string& device) const {
    return Connect().Upload(session, Product(1).inputs(0), device).value().tensor();
  }

  // The process that has met the fault hung-launch.
  pid_t AwaitHang() const {
    std::string calls;
    EXPECT_TRUE(Eventually([&] { return Holds(calls = scratch_.Read("opencl-calls"), "hung"); }));
    return std::stoi(calls.substr(calls.rfind(' ')));
  }
};

TEST_F(DeviceFaults, AFaultCostsOneRequestAndThatDevicesTensors) {
  const auto daemon = StartDaemon();
  const client::Client client = Connect();
  const client::Session session = client.OpenSession().value();
  const v1::Tensor on_cpu = Resident(session, "cpu");
  const v1::Tensor lost = Resident(session, "opencl:0");
  for (const double alpha : {2, 3, 4}) ASSERT_EQ(Multiply(Product(alpha)), absl::OkStatus());

  Inject("kernel-fault");
  EXPECT_TRUE(Refused(Multiply(Product(2)), kAborted, "opencl:0 has lost its context"));
  Mend("kernel-fault");
  for (const double alpha : {3, 4, 2}) EXPECT_EQ(Multiply(Product(alpha)), absl::OkStatus());
  EXPECT_EQ(CountOf(scratch_.Read("opencl-calls"), "honed: context, with 0 old buffers"), 2);

  v1::ExecuteRequest request = Product(2);
  *request.mutable_inputs(0) = lost;
  EXPECT_EQ(Multiply(request).code(), kDataLoss);
  EXPECT_EQ(client.Download(lost.handle()).status().code(), kDataLoss);
  EXPECT_EQ(client.Release({lost.handle()}), absl::OkStatus());
  EXPECT_EQ(client.Download(on_cpu.handle()).value().data(), Product(1).inputs(0).data());
  *request.mutable_inputs(0) = Resident(session, "opencl:0");
  EXPECT_EQ(Multiply(request), absl::OkStatus());
  EXPECT_TRUE(Holds(daemon->err(), "warning Execute"));

  Inject("lost-device");
  EXPECT_TRUE(Refused(Multiply(request), kAborted, "lost its context"));
  EXPECT_TRUE(Refused(Multiply(Product(3)), kAborted, "gives no new context"));
  EXPECT_EQ(Multiply(Product(3, "cpu")), absl::OkStatus());
  EXPECT_TRUE(Holds(Ask("devices")["notes"].dump(), "opencl:0 has failed"));
  Mend("lost-device");
  EXPECT_EQ(Multiply(Product(3)), absl::OkStatus());
}

TEST_F(DeviceFaults, AutoPassesOverAGpuThatStaysDown) {
  Inject("poses-as-gpu");
  const auto daemon = StartDaemon();
  const client::Client client = Connect();
  const v1::ExecuteRequest request = Product(1, "auto");
  EXPECT_EQ(client.Execute(request).value().device(), "opencl:0");
  Inject("lost-device");
  EXPECT_EQ(Multiply(request).code(), kAborted);
  EXPECT_EQ(client.Execute(request).value().device(), "cpu");
  Mend("lost-device");
  EXPECT_TRUE(Eventually([&] { return client.Execute(request).value().device() == "opencl:0"; }));
}

TEST_F(DeviceFaults, TheDaemonCanMakeWayForANewProcess) {
  const auto daemon = StartDaemon("--exit-on-device-failure");
  ASSERT_EQ(Multiply(Product(1)), absl::OkStatus());
  Inject("lost-device");
  EXPECT_EQ(Multiply(Product(1)).code(), kAborted);
  const Exit exit = daemon->Wait();
  EXPECT_EQ(exit.code, 1);
  EXPECT_TRUE(Holds(exit.err, "opencl:0 has failed"));
}

TEST_F(DeviceFaults, ACallWhoseConfigIsBeingCheckedDrains) {
  const auto daemon = StartDaemon("--drain-seconds 1000");
  v1::ExecuteRequest request = Product(1);
  request.set_config("native");
  Inject("hung-launch");
  auto checked = std::async(std::launch::async, [&] { return Multiply(request); });
  AwaitHang();
  kill(daemon->pid(), SIGINT);
  EXPECT_TRUE(Eventually([&] { return Holds(daemon->err(), "stopping"); }));
  std::this_thread::sleep_for(std::chrono::milliseconds(200));
  Mend("hung-launch");
  EXPECT_EQ(checked.get(), absl::OkStatus());
  EXPECT_EQ(daemon->Wait().code, 0);
}

TEST_F(DeviceFaults, AnOrdinaryErrorCostsOnlyItsRequest) {
  const auto daemon = StartDaemon();
  const client::Session session = Connect().OpenSession().value();
  v1::ExecuteRequest request = Product(2);
  *request.mutable_inputs(0) = Resident(session, "opencl:0");
  const std::tuple<std::string, absl::StatusCode, std::string> faults[] = {
      {"no-memory", kResourceExhausted, "out of memory"},
      {"failed-build", kInternal, "building"},
      {"refused-launch", kInternal, "launching"}};
  for (const auto& [fault, code, cause] : faults) {
    Inject(fault);
    EXPECT_TRUE(Refused(Multiply(request), code, cause));
    Mend(fault);
  }
  EXPECT_EQ(Multiply(request), absl::OkStatus());
  EXPECT_EQ(CountOf(scratch_.Read("opencl-calls"), "honed: context"), 1);
}

TEST_F(DeviceFaults, AKilledCheckDoesNotCondemnItsConfig) {
  const auto daemon = StartDaemon();
  v1::ExecuteRequest request = Product(1);
  request.set_config("native");
  Inject("hung-launch");
  auto checked = std::async(std::launch::async, [&] { return Multiply(request); });
  const pid_t worker = AwaitHang();
  EXPECT_NE(worker, daemon->pid());
  kill(worker, SIGKILL);
  EXPECT_TRUE(Refused(checked.get(), kAborted, "killed"));
  Mend("hung-launch");
  EXPECT_EQ(Multiply(request), absl::OkStatus());
}

TEST_F(DeviceFaults, EveryDaemonOnACacheDropsAConfigThatFailed) {
  const auto first = StartDaemon();
  const client::Client client = Connect();
  const std::string config = client.Execute(Product(1)).value().config();

  const auto second = StartDaemon("--cache cache.db", "second");
  const std::string bench = "bench matmul --shape 4x4x4 --device opencl:0 --config " + config;
  scratch_.Write("wrong-results", "__kernel");
  EXPECT_TRUE(Fails(1, bench, "its driver or its machine is at fault"));
  EXPECT_EQ(client.Execute(Product(1)).value().config(), config);
  scratch_.Write("wrong-results", "GROUP_M");
  EXPECT_TRUE(Fails(1, bench, "failed on this problem: wrong result"));
  Mend("wrong-results");
  EXPECT_NE(client.Execute(Product(1)).value().config(), config);
}

TEST_F(DeviceFaults, AHungDriverDoesNotOutlastTheDrain) {
  const auto daemon = StartDaemon("--drain-seconds 0");
  ASSERT_EQ(Multiply(Product(1)), absl::OkStatus());
  Inject("hung-launch");
  auto hung = std::async(std::launch::async, [&] { return Multiply(Product(1)); });
  EXPECT_EQ(AwaitHang(), daemon->pid());
  const Exit exit = daemon->Stop(SIGTERM);
  EXPECT_EQ(exit.code, 0);
  EXPECT_TRUE(Holds(exit.err, "abandoned"));
  EXPECT_FALSE(hung.get().ok());
}

}  // namespace
}  // namespace hone::testing
