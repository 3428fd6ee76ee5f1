#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <csignal>
#include <future>
#include <thread>

#include "tests/tuner/tuner_fixture.h"

namespace hone {
namespace {

using std::chrono::milliseconds;

bool Eventually(const std::function<bool()>& holds) {
  for (int i = 0; i < 30000 && !holds(); ++i) std::this_thread::sleep_for(milliseconds(1));
  return holds();
}

// The letter that ps shows, and 'Z' for a process that is gone.
char StateOf(const std::string& pid) {
  const std::string stat = FileText("/proc/" + pid + "/stat");
  return stat.empty() ? 'Z' : stat[stat.rfind(')') + 2];
}

class Yielding : public TunerFixture {
 protected:
  void SetTrap() { std::ofstream(folder_ / "trap").flush(); }
  void ReleaseTrap() { std::filesystem::remove(folder_ / "trap"); }
  std::string TrappedWorker() {
    EXPECT_TRUE(Eventually([&] { return std::filesystem::exists(folder_ / "trap.pid"); }));
    return FileText(folder_ / "trap.pid");
  }

  std::future<TuneResult> StartTuning(int64_t trials) {
    return std::async(std::launch::async, [=, this] { return Must(Tune({Scripted(trials)})); });
  }
  std::unique_ptr<Lease> OpenLease() {
    return Must(Lease::Open(options_.lease_directory, device_));
  }
};

TEST_F(Yielding, ARequestPausesTheWorkerAndItsTrialIsMeasuredAgain) {
  options_.run_timeout_seconds = 1;
  SetTrap();
  std::future<TuneResult> tuning = StartTuning(1);
  const std::string worker = TrappedWorker();
  const auto lease = OpenLease();
  {
    const Lease::Hold hold = lease->Serve();
    EXPECT_TRUE(Eventually([&] { return StateOf(worker) == 'T'; }));
    ReleaseTrap();
    std::this_thread::sleep_for(milliseconds(1500));  // past the time-out
    EXPECT_EQ(StateOf(worker), 'T');
  }
  EXPECT_EQ(tuning.get().failures, 0);
  ASSERT_EQ(Trials().size(), 1);
  EXPECT_EQ(Trials()[0].kernel_us, ScriptedMicroseconds(0, 0));
}

TEST_F(Yielding, AGpuWorkerIsNotPausedButWaitsBetweenLaunches) {
  device_.is_gpu = true;
  options_.run_timeout_seconds = 60;
  SetTrap();
  std::future<TuneResult> tuning = StartTuning(1);
  const std::string worker = TrappedWorker();
  const auto lease = OpenLease();
  {
    const Lease::Hold hold = lease->Serve();
    ReleaseTrap();
    EXPECT_EQ(tuning.wait_for(milliseconds(200)), std::future_status::timeout);
    EXPECT_NE(StateOf(worker), 'T');
    EXPECT_TRUE(Trials().empty());
  }
  EXPECT_EQ(tuning.get().kernel_us, ScriptedMicroseconds(0, 0));
}

TEST_F(Yielding, TuningFinishesUnderSteadyRequests) {
  std::future<TuneResult> tuning = StartTuning(20);
  const auto lease = OpenLease();
  while (tuning.wait_for(milliseconds(10)) == std::future_status::timeout) {
    const Lease::Hold hold = lease->Serve();
    std::this_thread::sleep_for(milliseconds(2));
  }
  const TuneResult result = tuning.get();
  EXPECT_EQ(result.trials, 20);
  EXPECT_EQ(result.failures, 0);
}

TEST_F(Yielding, VerifyingWaitsForNoTuner) {
  const auto lease = OpenLease();
  const Descriptor turn = Must(lease->TakeTurn(Lease::Turn::kExclusive, {}));
  const Lease::Hold hold = lease->Serve();
  EXPECT_EQ(Tuner(device_, options_).Verify(problem_, Parsed("faulty:fault=none")),
            absl::OkStatus());
}

TEST_F(Yielding, TurnsExcludeEachOtherOnOnePieceOfHardware) {
  const auto gets_turn = [&](const DeviceInfo& device, Lease::Turn turn) {
    return Must(Lease::Open(options_.lease_directory, device))
        ->TakeTurn(turn, [] { return true; })
        .ok();
  };
  using enum Lease::Turn;
  const auto lease = OpenLease();
  {
    const Descriptor turn = Must(lease->TakeTurn(kExclusive, {}));
    EXPECT_FALSE(gets_turn(device_, kShared));
    EXPECT_FALSE(gets_turn({.id = "opencl:0", .backend = Backend::kOpenCl}, kExclusive));
    EXPECT_TRUE(
        gets_turn({.id = "opencl:1", .backend = Backend::kOpenCl, .is_gpu = true}, kExclusive));
  }
  // Each process may number the cards differently.
  const DeviceInfo card = {.id = "opencl:1", .is_gpu = true, .location = "a"};
  const auto card_lease = Must(Lease::Open(options_.lease_directory, card));
  const Descriptor card_turn = Must(card_lease->TakeTurn(kExclusive, {}));
  EXPECT_FALSE(gets_turn({.id = "opencl:0", .is_gpu = true, .location = "a"}, kExclusive));
  EXPECT_TRUE(gets_turn({.id = "opencl:1", .is_gpu = true, .location = "b"}, kExclusive));

  const Descriptor turn = Must(lease->TakeTurn(kShared, {}));
  EXPECT_TRUE(gets_turn(device_, kShared));
  EXPECT_FALSE(gets_turn(device_, kExclusive));
}

TEST_F(Yielding, AWorkerOutlivesTheThreadThatStartedIt) {
  Tuner tuner(device_, options_);
  const Config config = Parsed("faulty:fault=none");
  std::thread([&] { EXPECT_TRUE(tuner.Verify(problem_, config).ok()); }).join();
  EXPECT_EQ(tuner.Verify(problem_, config), absl::OkStatus());
}

TEST_F(Yielding, APausedWorkerDiesWithItsParentWhichLeavesTheLeaseFree) {
  options_.run_timeout_seconds = 600;
  store_ = nullptr;  // SQLite connections must not cross a fork
  SetTrap();
  const pid_t parent = fork();
  if (parent == 0) {
    store_ = Must(db::Store::Open(folder_ / "cache.db"));
    const std::future<TuneResult> tuning = StartTuning(1);
    TrappedWorker();
    const auto lease = OpenLease();
    const Lease::Hold hold = lease->Serve();
    while (true) pause();
  }
  const std::string worker = TrappedWorker();
  EXPECT_TRUE(Eventually([&] { return StateOf(worker) == 'T'; }));
  kill(parent, SIGKILL);
  waitpid(parent, nullptr, 0);
  EXPECT_TRUE(Eventually([&] { return StateOf(worker) == 'Z'; }));

  const auto lease = OpenLease();
  EXPECT_FALSE(lease->serving());
  EXPECT_TRUE(lease->TakeTurn(Lease::Turn::kExclusive, [] { return true; }).ok());
}

TEST_F(Yielding, CancellingEndsAStuckTrialWithoutBlamingIt) {
  options_.run_timeout_seconds = 600;
  SetTrap();
  const auto trapped = [&] { return std::filesystem::exists(folder_ / "trap.pid"); };
  EXPECT_TRUE(absl::IsCancelled(Tune({.budget = Scripted(5), .cancelled = trapped}).status()));
  EXPECT_TRUE(Trials().empty());
  EXPECT_EQ(StateOf(TrappedWorker()), 'Z');
}

}  // namespace
}  // namespace hone
