#include <csignal>
#include <filesystem>
#include <fstream>
#include <future>
#include <iterator>
#include <thread>
#include <vector>

#include "absl/strings/str_cat.h"
#include "tests/server/engine/fixture.h"

namespace hone {
namespace {

// Its workers start through a script that notes their ids.
class WorkersTest : public EngineTest {
 protected:
  WorkersTest() {
    const std::filesystem::path script = folder_ / "worker";
    std::ofstream(script) << "#!/bin/sh\necho $$ >> " << std::filesystem::path(folder_ / "started")
                          << "\nexec " << options_.tuner.worker_program << " \"$@\"\n";
    std::filesystem::permissions(script, std::filesystem::perms::owner_all);
    options_.tuner.worker_program = script;
    options_.worker_linger = std::chrono::minutes(10);
  }

  std::vector<pid_t> Started() {
    std::ifstream file(folder_ / "started");
    return {std::istream_iterator<pid_t>(file), {}};
  }

  static bool Exists(pid_t pid) { return kill(pid, 0) == 0; }

  // Forces a config, which a worker has to check if the width is new.
  absl::Status Check(int width) {
    const std::string problem = absl::StrCat("softmax --shape 8x", width);
    return Serve(problem, {.device = "cpu", .config = OtherConfig(problem)}).status();
  }
};

TEST_F(WorkersTest, OneWorkerOutlivesTheThreadsThatAskAndEndsWithTheEngine) {
  for (const int width : {300, 301}) {
    std::jthread([&] { EXPECT_EQ(Check(width), absl::OkStatus()); }).join();
  }
  Must(engine().Bench(Parse(kSoftmax), kOnCpu));
  Must(Check(302));
  ASSERT_EQ(Started().size(), 1);
  Restart();
  EXPECT_FALSE(Exists(Started()[0]));
}

TEST_F(WorkersTest, AnIdleWorkerEnds) {
  options_.worker_linger = std::chrono::milliseconds(30);
  for (const int width : {300, 301}) {
    Must(Check(width));
    EXPECT_TRUE(Eventually([&] { return !Exists(Started().back()); }));
  }
}

TEST_F(WorkersTest, AWorkerWhoseConfigFailedIsNotUsedAgain) {
  Must(Check(300));
  EXPECT_TRUE(Fails(Serve("softmax --shape 5x77", {.device = "cpu", .config = "wrong:crash=0"}),
                    kFailedPrecondition, "wrong result"));
  ASSERT_EQ(Started().size(), 1);
  EXPECT_FALSE(Exists(Started()[0]));
  Must(Check(301));
}

TEST_F(WorkersTest, AWorkerKilledWhileIdleCostsNoRequest) {
  Must(Check(300));
  kill(Started().at(0), SIGKILL);
  Must(Check(301));
  EXPECT_EQ(Started().size(), 2);
}

TEST_F(WorkersTest, AHungCheckHoldsUpNoOther) {
  options_.tuner.build_timeout_seconds = 600;
  engine();
  std::atomic<bool> others_done = false;
  auto hung = std::async(std::launch::async, [&] {
    return Serve("softmax --shape 5x77", {.device = "cpu",
                                          .config = "wrong:crash=2",
                                          .cancelled = [&] { return others_done.load(); }});
  });
  EXPECT_TRUE(Eventually([&] { return !Started().empty(); }));
  EXPECT_EQ(Check(300), absl::OkStatus());
  EXPECT_EQ(engine().Bench(Parse(kSoftmax), kOnCpu).status(), absl::OkStatus());
  others_done = true;
  EXPECT_TRUE(absl::IsCancelled(hung.get().status()));
  EXPECT_FALSE(Exists(Started().at(0)));
}

TEST_F(WorkersTest, ManyRequestsForOneConfigMakeOneCheck) {
  engine();
  std::vector<std::jthread> threads(6);
  for (auto& thread : threads) {
    thread = std::jthread([&] { EXPECT_EQ(Check(300), absl::OkStatus()); });
  }
  threads.clear();
  EXPECT_EQ(Started().size(), 1);
  EXPECT_EQ(TrialsOf("softmax --shape 8x300", db::Purpose::kCheck).size(), 1);
}

}  // namespace
}  // namespace hone
