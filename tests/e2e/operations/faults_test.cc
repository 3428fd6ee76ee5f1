// Faults of the cache, the disk, workers and clients, and the daemon's end.

#include <netinet/in.h>
#include <poll.h>
#include <sqlite3.h>
#include <sys/socket.h>

#include <atomic>
#include <csignal>
#include <thread>

#include "absl/strings/match.h"
#include "base/descriptor.h"
#include "nlohmann/json.hpp"
#include "tests/e2e/operations/fixture.h"
#include "tests/e2e/raw_call.h"

namespace hone::testing {
namespace {

using enum absl::StatusCode;
using Faults = Operations;
using FullFaults = Operations;

// Carries one connection to a port of this machine until it is cut, and then goes silent and closes
// nothing, like a network that has failed.
class Cable {
 public:
  explicit Cable(int to_port) {
    sockaddr_in name = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    auto* const as_socket = reinterpret_cast<sockaddr*>(&name);
    socklen_t size = sizeof name;
    EXPECT_EQ(bind(listener_.get(), as_socket, size), 0);
    EXPECT_EQ(listen(listener_.get(), 1), 0);
    getsockname(listener_.get(), as_socket, &size);
    address_ = "127.0.0.1:" + std::to_string(ntohs(name.sin_port));
    name.sin_port = htons(to_port);
    EXPECT_EQ(connect(far_.get(), as_socket, size), 0);
    carrier_ = std::jthread(std::bind_front(&Cable::Carry, this));
  }

  const std::string& address() const { return address_; }
  int pings_answered() const { return pings_answered_; }
  void Cut() { carrier_ = {}; }
  void Unplug() { near_ = Descriptor(); }

 private:
  void Carry(const std::stop_token& cut) {
    near_ = Descriptor(accept(listener_.get(), nullptr, nullptr));
    pollfd ends[] = {{near_.get(), POLLIN}, {far_.get(), POLLIN}};
    while (!cut.stop_requested() && poll(ends, 2, 10) >= 0) {
      for (const int from : {0, 1}) {
        char bytes[4096];
        const ssize_t count = ends[from].revents ? recv(ends[from].fd, bytes, sizeof bytes, 0) : 0;
        if (count > 0) send(ends[1 - from].fd, bytes, count, MSG_NOSIGNAL);
        // An HTTP/2 frame of 8 bytes, of the type PING, with the flag ACK.
        const absl::string_view sent(bytes, std::max<ssize_t>(count, 0));
        pings_answered_ +=
            from == 0 && absl::StrContains(sent, absl::string_view("\0\0\x08\x06\x01", 5));
      }
    }
  }

  const Descriptor listener_{socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)};
  const Descriptor far_{socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)};
  Descriptor near_;
  std::string address_;
  std::atomic<int> pings_answered_ = 0;
  std::jthread carrier_;
};

TEST_F(Faults, ACacheThatIsNotOursIsLeftAsItWas) {
  const auto sql = [&](const std::string& file, const char* statement) {
    sqlite3* database = nullptr;
    sqlite3_open(scratch_.Path(file).c_str(), &database);
    EXPECT_EQ(sqlite3_exec(database, statement, nullptr, nullptr, nullptr), SQLITE_OK);
    sqlite3_close(database);
  };
  Text("tune softmax --shape 4x4 --trials 1 --cache newer.db");
  std::string corrupt = scratch_.Read("newer.db");
  std::fill(corrupt.begin() + 4096, corrupt.end(), 'x');
  scratch_.Write("corrupt.db", corrupt);
  scratch_.Write("notes.txt", std::string(5000, 'n'));
  sql("newer.db", "PRAGMA user_version = 999");
  sql("foreign.db", "CREATE TABLE recipes (name)");

  const std::pair<std::string, std::string> caches[] = {{"corrupt.db", "corrupt"},
                                                        {"notes.txt", "not a hone cache"},
                                                        {"newer.db", "a newer hone"},
                                                        {"foreign.db", "another program's"}};
  for (const auto& [file, cause] : caches) {
    const std::string before = scratch_.Read(file);
    EXPECT_TRUE(WillNotStart(1, "--cache " + file, cause));
    EXPECT_TRUE(scratch_.Read(file) == before) << file;
  }
}

TEST_F(Faults, OnAFullDiskServingGoesOnAndTuningSaysSo) {
  const Words no_drivers = environment_;
  AllowFaults();
  environment_.push_back(no_drivers.at(0));
  const auto daemon = StartDaemon();
  Text("tune softmax --shape 8x100 --trials 2");
  scratch_.Write("s.csv", "op,shape\nmatmul,200x200x200\n");
  const auto sweep = Start("hone sweep s.csv --seconds 1000");
  ASSERT_TRUE(Eventually([&] { return Holds(sweep->err(), "0/1 problems"); }));

  Inject("full-disk");
  EXPECT_TRUE(Holds(sweep->Wait().err, "cannot save"));
  EXPECT_EQ(Ask("run softmax --shape 8x100 -o y.npy")["origin"], "ORIGIN_TUNED");
  EXPECT_EQ(Ask("run matmul --shape 3x4x5 -o y.npy")["origin"], "ORIGIN_DEFAULT");
  EXPECT_EQ(Ask("run softmax --shape 9x9 -o y.npy --config rows")["origin"], "ORIGIN_FORCED");
  EXPECT_TRUE(Fails(1, "tune softmax --shape 8x200 --trials 2", "cannot save"));
  EXPECT_TRUE(Fails(1, "sweep s.csv --trials 2", "cannot save"));
  EXPECT_EQ(Ask("jobs")["jobs"][0]["state"], "JOB_STATE_QUEUED");

  Mend("full-disk");
  Text("tune softmax --shape 8x200 --trials 2");
}

TEST_F(Faults, ASweepThatCouldNotSaveATrialGoesOnLater) {
  const Words no_drivers = environment_;
  AllowFaults();
  environment_.push_back(no_drivers.at(0));
  const auto daemon = StartDaemon();
  scratch_.Write("s.csv", "op,shape\nsoftmax,8x100\n");
  Inject("full-once");
  EXPECT_TRUE(Fails(1, "sweep s.csv --trials 2", "cannot save"));
  EXPECT_EQ(Ask("jobs")["jobs"][0]["state"], "JOB_STATE_QUEUED");
  Text("sweep s.csv --trials 2");
  Text("sweep s.csv --check");
}

TEST_F(Faults, NoOutputReplacesACache) {
  Text("tune softmax --shape 4x4 --trials 1 --cache kept.db");
  for (const std::string command :
       {"cache export", "cache misses -o", "report -o", "run softmax --shape 4 -o"}) {
    EXPECT_TRUE(Fails(2, command + " kept.db --cache kept.db", "it is a database"));
  }
  EXPECT_EQ(Ask("cache list --cache kept.db")["entries"].size(), 1);
}

TEST_F(Faults, AKilledWorkerCountsAgainstNoConfig) {
  const auto daemon = StartDaemon();
  const client::Client client = Connect();
  v1::TuneRequest request;
  *request.mutable_problem() = SoftmaxProblem(64, 1000);
  request.mutable_budget()->set_trials(12);
  int kills = 0;
  const auto result = client.Tune(request, [&](const v1::TuneProgress& progress) {
    if (progress.trials() != 2) return true;
    for (const pid_t worker : Descendants(daemon->pid())) kills += kill(worker, SIGKILL) == 0;
    return true;
  });
  ASSERT_EQ(result.status(), absl::OkStatus());
  EXPECT_EQ(kills, 1);
  EXPECT_EQ(result->trials(), 12);
  EXPECT_EQ(result->failures(), 0);
}

TEST_F(Faults, SigtermLetsARequestFinishAndWaitsForNoSession) {
  const auto daemon = StartDaemon("--drain-seconds 1000");
  const client::Client client = Connect();
  const client::Session session = client.OpenSession().value();
  auto watching =
      std::async(std::launch::async, RawCall, server_, "/grpc.health.v1.Health/Watch", "", "");
  HeldCall call(client, session);

  kill(daemon->pid(), SIGTERM);
  ASSERT_TRUE(Eventually([&] { return Holds(daemon->err(), "stopping"); }));
  EXPECT_TRUE(Refused(client.ListDevices().status(), kUnavailable, "shutting down"));
  const std::string not_serving = "\x08\x02";
  EXPECT_EQ(RawCall(server_, "/grpc.health.v1.Health/Check", "").value(), not_serving);
  EXPECT_EQ(watching.get().status().code(), kUnavailable);
  EXPECT_EQ(call.Finish(), absl::OkStatus());
  EXPECT_EQ(daemon->Wait().code, 0);
}

TEST_F(Faults, SigtermCancelsARequestAtTheDeadline) {
  const auto daemon = StartDaemon("--drain-seconds 0");
  const client::Client client = Connect();
  HeldCall call(client, client.OpenSession().value());
  const Exit exit = daemon->Stop(SIGTERM);
  EXPECT_EQ(exit.code, 0);
  EXPECT_FALSE(Holds(exit.err, "abandoned"));
  EXPECT_FALSE(call.Finish().ok());
}

TEST_F(FullFaults, AVanishedClientsSessionEndsAndAnIdleOneLasts) {
  const auto daemon = StartOnTcp("--keepalive-seconds 1");
  const v1::Tensor tensor = ConstantMatmul(4, 4, 4, 1, 1).inputs(0);
  const client::Client idle = Connect();
  const client::Session idle_session = idle.OpenSession().value();
  const std::string kept = idle.Upload(idle_session, tensor).value().tensor().handle();

  Cable cable(std::stoi(server_.substr(server_.find(':') + 1)));
  const client::Client far = client::Client::Connect(cable.address()).value();
  const client::Session far_session = far.OpenSession().value();
  const std::string gone = far.Upload(far_session, tensor).value().tensor().handle();
  const int before = cable.pings_answered();
  ASSERT_TRUE(Eventually([&] { return cable.pings_answered() >= before + 3; }));
  EXPECT_EQ(Connect().Download(gone).status(), absl::OkStatus());
  cable.Cut();

  // Another process asks, so that nothing here does the idle client's reading for it.
  EXPECT_TRUE(
      Eventually([&] { return Ask("devices")["devices"][0]["resident_bytes"] < 2 * 4096; }));
  EXPECT_EQ(idle.Download(gone).status().code(), kNotFound);
  EXPECT_EQ(idle.Download(kept).status(), absl::OkStatus());
  cable.Unplug();
}

}  // namespace
}  // namespace hone::testing
