// Sweeps and background tuning, and what they survive.

#include <sqlite3.h>

#include <csignal>
#include <random>
#include <set>
#include <thread>

#include "absl/strings/str_cat.h"
#include "nlohmann/json.hpp"
#include "tests/e2e/fixture.h"

namespace hone::testing {
namespace {

class Jobs : public EndToEnd {
 protected:
  static int64_t WidthOfRow(int row) { return 100 + 50 * row; }

  void WriteSweep(int rows) const {
    std::string text = "op,shape\n";
    for (int row = 0; row < rows; ++row)
      absl::StrAppend(&text, "softmax,8x", WidthOfRow(row), "\n");
    scratch_.Write("rows.csv", text);
  }

  static std::vector<v1::Trial> TrialsOfRow(const client::Client& client, int row) {
    v1::GetEntryRequest request;
    *request.mutable_entry()->mutable_problem() = SoftmaxProblem(8, WidthOfRow(row));
    const auto reply = client.GetEntry(request);
    if (!reply.ok()) return {};
    return {reply->trials().begin(), reply->trials().end()};
  }

  static std::set<std::string> TrialIds(const client::Client& client, int rows) {
    std::set<std::string> ids;
    for (int row = 0; row < rows; ++row) {
      for (const v1::Trial& trial : TrialsOfRow(client, row)) ids.insert(trial.id());
    }
    return ids;
  }

  void ExpectEachConfigTriedOnce(int rows, int trials) const {
    const client::Client client = Connect();
    for (int row = 0; row < rows; ++row) {
      std::set<std::string> configs;
      for (const v1::Trial& trial : TrialsOfRow(client, row)) {
        EXPECT_EQ(trial.outcome(), v1::TRIAL_OUTCOME_OK) << trial.reason();
        if (trial.purpose() != v1::TRIAL_PURPOSE_SEARCH) continue;
        EXPECT_TRUE(configs.insert(trial.config()).second) << trial.config() << " ran twice";
      }
      EXPECT_EQ(configs.size(), trials) << "row " << row;
    }
  }

  std::string IntegrityCheck() const {
    sqlite3* database = nullptr;
    // Read-only, so that recovering from the kill is left to the daemon.
    sqlite3_open_v2(scratch_.Path("cache.db").c_str(), &database, SQLITE_OPEN_READONLY, nullptr);
    std::string verdict;
    const auto append = [](void* text, int, char** values, char**) {
      static_cast<std::string*>(text)->append(values[0]);
      return 0;
    };
    sqlite3_exec(database, "PRAGMA integrity_check", append, &verdict, nullptr);
    sqlite3_close(database);
    return verdict;
  }

  void KillASweep(int kills, int rows) {
    constexpr int kTrials = 12;
    const std::string sweep = absl::StrCat("sweep rows.csv --trials ", kTrials);
    WriteSweep(rows);
    std::mt19937 random(1);
    std::set<std::string> finished;
    for (int kill = 0; kill < kills; ++kill) {
      const auto daemon = StartDaemon();
      const client::Client client = Connect();
      ASSERT_TRUE(std::ranges::includes(TrialIds(client, rows), finished)) << "a trial was lost";
      Text(sweep + " --detach");
      const size_t goal = finished.size() + 1 + random() % kTrials;
      ASSERT_TRUE(Eventually([&] { return (finished = TrialIds(client, rows)).size() >= goal; }));
      std::this_thread::sleep_for(std::chrono::microseconds(random() % 10000));
      ASSERT_EQ(client.ListJobs({})->jobs(0).state(), v1::JOB_STATE_RUNNING) << "too few rows";

      const std::vector<pid_t> workers = Descendants(daemon->pid());
      daemon->Stop(SIGKILL);
      ASSERT_TRUE(Eventually([&] { return std::ranges::none_of(workers, IsAlive); }));
      ASSERT_EQ(IntegrityCheck(), "ok");
    }
    const auto daemon = StartDaemon();
    EXPECT_EQ(Ask(sweep)["job"]["state"], "JOB_STATE_DONE");
    EXPECT_TRUE(std::ranges::includes(TrialIds(Connect(), rows), finished));
    ExpectEachConfigTriedOnce(rows, kTrials);
  }
};
using FullJobs = Jobs;

TEST_F(Jobs, ASweepKilledAtRandomLosesAndRepeatsNoTrial) { KillASweep(3, 8); }

TEST_F(FullJobs, ASweepKilledTwentyTimesLosesAndRepeatsNoTrial) { KillASweep(20, 40); }

TEST_F(Jobs, ASweepEndsInATableAndSkipsWhatIsDone) {
  scratch_.Write("s.csv",
                 "\xEF\xBB\xBFOp;Shape;Name\r\nsoftmax;8x100;Größe\r\nmatmul;8x8x8;second\r\n");
  EXPECT_TRUE(Fails(1, "sweep s.csv --check", "2 of 2 rows are not tuned"));
  EXPECT_EQ(Ask("sweep s.csv --trials 3 --shard 1/2")["tasks"].size(), 1);
  EXPECT_TRUE(Fails(1, "sweep s.csv --check", "1 of 2 rows is not tuned"));

  const std::string table = Text("sweep s.csv --trials 3");
  EXPECT_TRUE(Holds(table, "SPEED-UP"));
  EXPECT_TRUE(Holds(table, "Größe   softmax"));
  EXPECT_TRUE(Holds(table, "second  matmul"));
  const Json again = Ask("sweep s.csv --trials 3");
  for (const Json& task : again["tasks"]) EXPECT_EQ(task["state"], "TASK_STATE_ALREADY_TUNED");
  Text("sweep s.csv --check");
}

TEST_F(Jobs, PipedProgressHasEachProblemOnce) {
  const auto daemon = StartDaemon();
  std::string file = "op,shape\n";
  for (int rows = 1; rows <= 12; ++rows) file += "softmax," + std::to_string(rows) + "x8\n";
  scratch_.Write("s.csv", file + "matmul,600x600x600\n");
  // The second time, all may have ended before the watch begins.
  for (int round = 0; round < 2; ++round) {
    const std::string progress = Hone("sweep s.csv --trials 1").err;
    for (int rows = 1; rows <= 12; ++rows) {
      const std::string problem = "softmax --shape " + std::to_string(rows) + "x8:";
      EXPECT_TRUE(Holds(progress, problem));
      EXPECT_EQ(progress.find(problem), progress.rfind(problem)) << progress;
    }
  }
  EXPECT_FALSE(Holds(daemon->err(), "e+0"));
}

TEST_F(Jobs, AForcedSweepTunesAgainAndTheReportNamesItsRows) {
  scratch_.Write("s.csv", "op,shape,name\nsoftmax,8x100,classes\n");
  Text("sweep s.csv --trials 3");
  EXPECT_EQ(Ask("sweep s.csv --trials 2 --force")["tasks"][0]["trials"], 2);
  EXPECT_EQ(Ask("cache show softmax --shape 8x100")["trials"].size(), 2);
  EXPECT_EQ(Ask("sweep s.csv --trials 2")["tasks"][0]["state"], "TASK_STATE_ALREADY_TUNED");
  Text("report -o r.html");
  EXPECT_TRUE(Holds(scratch_.Read("r.html"), "classes: softmax 8x100"));
}

TEST_F(Jobs, ABadSweepStartsNoWork) {
  EXPECT_TRUE(Fails(2, "sweep model.onnx", "hone-onnx model.onnx"));
  scratch_.Write("s.csv", "op,shape\nsoftmax,8x100\nsoftmax,8y100\n");
  EXPECT_TRUE(Fails(2, "sweep s.csv", "8y100"));
  EXPECT_TRUE(Fails(2, "sweep s.csv --shard 2/2", "--shard"));
  EXPECT_TRUE(Fails(2, "sweep s.csv --detach", "--server"));
  EXPECT_TRUE(Fails(2, "sweep /dev/zero", "limit"));
  EXPECT_TRUE(Fails(2, "jobs watch 99", "99"));
  EXPECT_EQ(Ask("jobs")["jobs"].size(), 0);
}

TEST_F(Jobs, AJobOutlivesItsWatcherUntilItIsCancelled) {
  const auto daemon = StartDaemon();
  scratch_.Write("s.csv", "op,shape\nmatmul,300x300x300\n");
  const auto sweep = Start("hone sweep s.csv --seconds 1000");
  ASSERT_TRUE(Eventually([&] { return Holds(sweep->err(), "0/1 problems"); }));
  EXPECT_TRUE(Holds(sweep->Stop(SIGINT).err, "hone jobs cancel 1"));
  EXPECT_EQ(Ask("jobs")["jobs"][0]["state"], "JOB_STATE_RUNNING");

  const auto watch = Start("hone jobs watch 1");
  Text("jobs cancel 1");
  const Exit exit = watch->Wait();
  EXPECT_EQ(exit.code, 1);
  EXPECT_TRUE(Holds(exit.err, "job 1 was cancelled"));
  EXPECT_TRUE(Holds(Text("jobs"), "cancelled"));
}

TEST_F(Jobs, ManyMissesMakeOneBackgroundJob) {
  const auto daemon = StartDaemon();
  const client::Client client = Connect();
  v1::ExecuteRequest request = ConstantMatmul(8, 8, 8, 1, 2);
  request.clear_tune();
  EXPECT_TRUE(client.Execute(request)->tuning_queued());
  ASSERT_TRUE(Eventually([&] {
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
    const v1::ExecuteResponse reply = client.Execute(request).value();
    EXPECT_EQ(reply.output().data(), BytesOf(std::vector<float>(64, 16)));
    return reply.origin() == v1::ORIGIN_TUNED;
  }));
  const Json jobs = Ask("jobs")["jobs"];
  ASSERT_EQ(jobs.size(), 1);
  EXPECT_EQ(jobs[0]["kind"], "JOB_KIND_BACKGROUND");
  const Json shown = Ask("cache show matmul --shape 8x8x8");
  for (const Json& trial : shown["trials"]) EXPECT_EQ(trial["outcome"], "TRIAL_OUTCOME_OK");
}

TEST_F(Jobs, MissesMakeASweepFile) {
  const auto daemon = StartDaemon();
  const std::string run = "run matmul --shape 3x4x5 --activation linear:2,1 -o y.npy --tune never";
  Text(run);
  Text(run);
  EXPECT_EQ(Ask("jobs")["jobs"].size(), 0);
  EXPECT_EQ(Ask("cache misses -o misses.csv")["misses"][0]["requests"], 2);
  EXPECT_EQ(Text("cache misses"), scratch_.Read("misses.csv"));
  Text("sweep misses.csv --trials 2");
  EXPECT_EQ(Ask(run)["origin"], "ORIGIN_TUNED");
  EXPECT_EQ(Ask("cache misses")["misses"].size(), 0);
  Text("cache misses --clear");
  EXPECT_EQ(Ask("cache misses --all")["misses"].size(), 0);
}

TEST_F(Jobs, TwoDaemonsOnOneCacheRunASweepOnce) {
  WriteSweep(3);
  const auto first = StartDaemon("--cache cache.db", "first");
  const std::string first_server = server_;
  const auto second = StartDaemon("--cache cache.db", "second");
  const auto sweep = Start("hone sweep rows.csv --trials 4 --server " + first_server);
  Text("sweep rows.csv --trials 4");
  EXPECT_EQ(sweep->Wait().code, 0);
  ExpectEachConfigTriedOnce(3, 4);
  for (const std::string& server : {first_server, server_}) {
    EXPECT_EQ(Ask("explain softmax --shape 8x200 --server " + server)["origin"], "ORIGIN_TUNED");
  }
}

TEST_F(Jobs, SigtermLeavesAJobForTheNextDaemon) {
  WriteSweep(4);
  auto daemon = StartDaemon();
  const Json id = Ask("sweep rows.csv --trials 10 --detach")["job"]["id"];
  EXPECT_EQ(daemon->Stop(SIGTERM).code, 0);
  daemon = StartDaemon();
  EXPECT_EQ(Ask("jobs watch " + id.dump())["job"]["tasks_done"], 4);
  ExpectEachConfigTriedOnce(4, 10);
}

}  // namespace
}  // namespace hone::testing
