// What goes on around hone: other programs, floods of clients, and people who move its files.

#include <sqlite3.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <csignal>
#include <thread>

#include "base/descriptor.h"
#include "nlohmann/json.hpp"
#include "tests/e2e/operations/fixture.h"

namespace hone::testing {
namespace {

namespace fs = std::filesystem;

class Surroundings : public Operations {
 protected:
  void Tune(const std::string& shape, const std::string& options = "") const {
    Text("tune softmax --trials 1 --shape " + shape + " " + options);
  }
  size_t Entries(const std::string& options = "") const {
    return Ask("cache list " + options)["entries"].size();
  }
};
using FullSurroundings = Surroundings;

TEST_F(Surroundings, ABurstPastTheLimitOnOpenFilesPasses) {
  const auto daemon = StartDaemon();
  const client::Client early = Connect();
  ASSERT_TRUE(early.ListDevices().ok());
  const rlimit few = {128, 128};
  ASSERT_EQ(prlimit(daemon->pid(), RLIMIT_NOFILE, &few, nullptr), 0);

  sockaddr_un name = {.sun_family = AF_UNIX};
  scratch_.Path("socket").copy(name.sun_path, sizeof name.sun_path - 1);
  std::vector<Descriptor> burst;
  for (int i = 0; i < 200; ++i) {
    burst.emplace_back(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
    ASSERT_EQ(connect(burst.back().get(), reinterpret_cast<sockaddr*>(&name), sizeof name), 0);
  }
  ASSERT_TRUE(Eventually([&] { return Holds(daemon->err(), "ulimit -n"); }));
  v1::TuneRequest request;
  *request.mutable_problem() = SoftmaxProblem(4, 4);
  request.mutable_budget()->set_trials(1);
  EXPECT_EQ(early.Tune(request).status(), absl::OkStatus());
  burst.clear();
  EXPECT_TRUE(Eventually([&] { return Hone("devices").code == 0; }));
}

TEST_F(Surroundings, ATuningIsKeptAfterTheCacheWasDeletedOrReplaced) {
  Tune("1x10", "--cache other.db");
  Tune("1x20", "--cache other.db");
  auto daemon = StartDaemon();
  Tune("1x30");
  fs::remove(scratch_.Path("cache.db"));
  Tune("1x40");
  EXPECT_EQ(Entries(), 1);
  fs::rename(scratch_.Path("other.db"), scratch_.Path("cache.db"));
  EXPECT_EQ(Ask("explain softmax --shape 1x20")["origin"], "ORIGIN_TUNED");
  Tune("1x50");
  EXPECT_TRUE(Holds(daemon->Stop(SIGKILL).err, "was deleted or replaced"));
  daemon = StartDaemon();
  EXPECT_EQ(Entries(), 3);
}

TEST_F(Surroundings, ACommandThatOnlyLooksMakesNoCache) {
  scratch_.Write("s.csv", "op,shape\nsoftmax,4\n");
  for (const std::string command : {"cache list", "cache export", "jobs", "report -o r.html",
                                    "explain softmax --shape 4", "sweep s.csv --check"}) {
    EXPECT_TRUE(Holds(Hone(command + " --cache typo.db").err, "typo.db does not exist")) << command;
    EXPECT_FALSE(scratch_.Has("typo.db")) << command;
  }
}

TEST_F(Surroundings, ACacheThatCannotBeWrittenStillServes) {
  Tune("4x4", "--cache kept/c.db");
  fs::permissions(scratch_.Path("kept/c.db"), fs::perms::owner_read);
  fs::permissions(scratch_.Path("kept"), fs::perms::owner_read | fs::perms::owner_exec);
  EXPECT_EQ(Ask("run softmax --shape 4x4 -o y.npy --cache kept/c.db")["origin"], "ORIGIN_TUNED");
  EXPECT_TRUE(Fails(1, "tune softmax --shape 4x4 --cache kept/c.db", "read-only"));
  fs::permissions(scratch_.Path("kept"), fs::perms::owner_all);
}

TEST_F(Surroundings, ALongWriteByAnotherProcessHoldsUpNoReader) {
  const auto daemon = StartDaemon();
  sqlite3* importer = nullptr;
  sqlite3_open(scratch_.Path("cache.db").c_str(), &importer);
  sqlite3_busy_timeout(importer, 60'000);
  ASSERT_EQ(sqlite3_exec(importer, "BEGIN IMMEDIATE", nullptr, nullptr, nullptr), SQLITE_OK);
  for (const std::string command : {"run softmax --shape 5 -o y.npy", "jobs", "cache misses",
                                    "run softmax --shape 5 -o y.npy --config rows"}) {
    Text(command + " --timeout 50");
  }
  sqlite3_close(importer);
  EXPECT_TRUE(Eventually([&] { return Holds(Text("cache misses --all"), "softmax,5"); }));
}

TEST_F(Surroundings, ACacheOnNfsGetsAWarning) {
  AllowFaults();
  Inject("on-nfs");
  EXPECT_TRUE(Holds(Hone("devices").err, "is on NFS"));
  EXPECT_TRUE(Holds(StartDaemon()->err(), "is on NFS"));
}

TEST_F(Surroundings, ControlCharactersNeverReachTheTerminal) {
  const std::string name = "a\x1b[2J\xC2\x9Bz";
  const auto daemon = StartDaemon();
  scratch_.Write(name + ".csv", "op,shape,name\nsoftmax,4," + name + "\n");
  scratch_.Write("bad.csv", "op,shape\n" + name + ",4\n");
  std::string shown;
  for (const std::string& command :
       Words{"sweep " + name + ".csv --trials 1", "sweep bad.csv", "jobs", "jobs watch 1 --json",
             "cache list --json", "cache export -o " + name, "cache show " + name, name,
             "explain softmax --shape 4 --device " + name}) {
    const Exit exit = Hone(command);
    shown += exit.out + exit.err;
  }
  shown += daemon->err();
  EXPECT_TRUE(Holds(shown, "a\\u001b[2J\\u009bz"));
  EXPECT_FALSE(Holds(shown, "\x1b")) << shown;
  EXPECT_FALSE(Holds(shown, "\xC2\x9B")) << shown;
}

TEST_F(FullSurroundings, ATuningBesideBusyProgramsIsMarkedAndTheNextSweepRepeatsIt) {
  scratch_.Write("s.csv", "op,shape\nmatmul,256x256x256\n");
  std::vector<std::jthread> loops(2 * std::thread::hardware_concurrency());
  for (std::jthread& loop : loops) {
    loop = std::jthread([](const std::stop_token& stop) {
      while (!stop.stop_requested()) {
      }
    });
  }
  environment_.push_back("HONE_IGNORE_NOISE=0");
  const Exit tuned = Hone("tune matmul --shape 256x256x256 --trials 6 --json");
  environment_.pop_back();
  loops.clear();
  EXPECT_EQ(Json::parse(tuned.out)["noisy"], true);
  EXPECT_TRUE(Holds(tuned.err, "other work disturbed the timings"));
  EXPECT_TRUE(Holds(Text("cache list"), "tuned,noisy"));
  Text("report -o r.html");
  EXPECT_TRUE(Holds(scratch_.Read("r.html"), ">noisy<"));

  EXPECT_EQ(Ask("sweep s.csv --trials 6")["tasks"][0]["state"], "TASK_STATE_TUNED");
  EXPECT_EQ(Ask("cache list")["entries"][0]["noisy"], false);
}

}  // namespace
}  // namespace hone::testing
