// The cache as a file: what is refused, what is migrated, and what survives a kill.

#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <random>
#include <thread>

#include "db/connection.h"
#include "db/database.h"
#include "db/integrity_note.h"
#include "db/schema.h"
#include "tests/db/samples.h"

namespace hone::db {
namespace {

class FileTest : public testing::Test {
 protected:
  std::unique_ptr<Connection> Raw() {
    return Must(Connection::Open(file_, Connection::Mode::kReadWrite));
  }

  void Fill() {
    const auto store = Must(Store::Open(file_));
    for (int i = 0; i < 20; ++i) Win(*store, Sample({i}));
  }

  // Too large to be checked at every start.
  void Grow(Store& store) {
    Must(store.database().Write([](Connection& c) {
      return c.Run("INSERT OR REPLACE INTO peaks VALUES ('large', 'f32', zeroblob(?), 0)",
                   {IntegrityNote::kSmallBytes});
    }));
  }

  // The root of the table `kinds`. The pause outlasts a tick of the file system's clock.
  void Damage() {
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    std::fstream(file_).seekp(4096) << std::string(4096, '\xff');
  }

  void ExpectRefused(absl::string_view words) {
    const std::string before = FileText(file_);
    for (const Access access : {Access::kReadWrite, Access::kReadOnly}) {
      EXPECT_TRUE(Fails(Store::Open(file_, access), kFailedPrecondition, words));
      EXPECT_TRUE(Fails(Store::Open(file_, access), kFailedPrecondition, file_));
    }
    EXPECT_TRUE(FileText(file_) == before);
  }

  ScratchFolder folder_;
  const std::string file_ = folder_ / "cache.db";
};

TEST_F(FileTest, RefusesText) {
  for (const size_t size : {1, 100, 10'000}) {
    std::ofstream(file_) << std::string(size, 'x');
    ExpectRefused("not a hone cache");
  }
}

TEST_F(FileTest, RefusesAnotherProgramsDatabase) {
  Must(Raw()->Script("CREATE TABLE notes (text)"));
  ExpectRefused("another program's");
}

TEST_F(FileTest, RefusesANewerVersion) {
  Fill();
  Must(Raw()->Script("PRAGMA user_version = 99"));
  ExpectRefused("newer hone");
}

TEST_F(FileTest, StopsWritingOnceANewerVersionHasMigratedIt) {
  const auto store = Must(Store::Open(file_));
  Must(Raw()->Script("PRAGMA user_version = 99"));
  EXPECT_TRUE(
      Fails(store->Record(Sample({1}), {.config = "f:a=1"}), kFailedPrecondition, "newer hone"));
}

TEST_F(FileTest, RefusesATruncatedFile) {
  Fill();
  std::filesystem::resize_file(file_, std::filesystem::file_size(file_) / 2);
  ExpectRefused("corrupt");
}

TEST_F(FileTest, RefusesDamageInTheMiddle) {
  Fill();
  std::fstream(file_).seekp(3 * 4096) << std::string(4096, '\xff');
  ExpectRefused("corrupt");
}

TEST_F(FileTest, ALargeFileIsCheckedOnlyIfSomethingElseHasWrittenToIt) {
  Fill();
  EXPECT_FALSE(IntegrityNote(file_).Intact());
  {
    const auto store = Must(Store::Open(file_));
    Grow(*store);
    EXPECT_TRUE(IntegrityNote(file_).Intact());  // as a kill would leave it
    Win(*store, Sample({99}));
  }
  EXPECT_TRUE(IntegrityNote(file_).Intact());

  const std::string copy = folder_ / "copy.db";
  std::filesystem::copy(file_, copy);
  std::filesystem::copy(file_ + "-checked", copy + "-checked");
  EXPECT_FALSE(IntegrityNote(copy).Intact());
  Must(Store::Open(copy));
  EXPECT_TRUE(IntegrityNote(copy).Intact());

  {
    const auto store = Must(Store::Open(file_));
    Damage();
  }
  ExpectRefused("corrupt");
}

TEST_F(FileTest, DamageUnderAnIntactNoteStopsAllWritingOnceItIsMet) {
  Fill();
  Grow(*Must(Store::Open(file_)));
  Damage();
  IntegrityNote(file_).Renew();  // as if the disk had done it
  std::string before;
  {
    const auto store = Must(Store::Open(file_));
    // A writer's first change goes straight into the file, and later ones wait in the log.
    Must(store->RecordPeak({"card", "f16", 1, 1}));
    before = FileText(file_);
    Must(store->RecordPeak({"card", "f32", 1, 1}));
    EXPECT_TRUE(Fails(store->Delete({Sample({1}).key.Id()}), kDataLoss, "malformed"));
    EXPECT_TRUE(Fails(store->RecordPeak({"card", "f32", 2, 2}), kDataLoss, "left as it is"));
  }
  EXPECT_TRUE(FileText(file_) == before);
  ExpectRefused("corrupt");
}

TEST_F(FileTest, ReadOnlyServesAndChangesNothing) {
  EXPECT_TRUE(Fails(Store::Open(file_, Access::kReadOnly), kFailedPrecondition, "does not exist"));
  EXPECT_FALSE(std::filesystem::exists(file_));
  Fill();
  const std::string before = FileText(file_);
  {
    const auto store = Must(Store::Open(file_, Access::kReadOnly));
    EXPECT_EQ(Must(store->Nearest(Sample({50}).key, 1)).at(0).subject.problem, "op f32 19");
    EXPECT_TRUE(Fails(store->SetPin(Sample({1}), "f:a=1"), kFailedPrecondition, "read-only"));
  }
  EXPECT_TRUE(FileText(file_) == before);
}

TEST_F(FileTest, MigratesWholeOrNotAtAll) {
  Fill();
  std::vector<const char*> next(AllMigrations().begin(), AllMigrations().end());
  next.push_back("ALTER TABLE entries ADD COLUMN note TEXT DEFAULT 'kept'");
  next.push_back("no such statement");
  const auto connection = Raw();
  EXPECT_FALSE(Migrate(*connection, next).ok());
  EXPECT_EQ(Must(SchemaVersion(*connection, next)), AllMigrations().size());

  next.pop_back();
  Must(Migrate(*connection, next));
  Must(Migrate(*connection, next));
  EXPECT_EQ(Must(SchemaVersion(*connection, next)), next.size());
  EXPECT_EQ(Must(connection->Int("SELECT count(*) FROM entries WHERE note = 'kept'")), 20);
}

TEST_F(FileTest, ManyMayCreateAndWriteAtOnce) {
  for (int round = 0; round < 10; ++round) {
    const std::string file = folder_ / std::to_string(round);
    std::vector<std::jthread> threads;
    for (int i = 0; i < 4; ++i) {
      threads.emplace_back([&] {
        EXPECT_NO_THROW(Must(Must(Store::Open(file))->Record(Sample({1}), {.config = "f:a=1"})));
      });
    }
    threads.clear();
    EXPECT_EQ(Must(Must(Store::Open(file))->Trials(Sample({1}).key)).size(), 4);
  }
}

TEST_F(FileTest, AKillLosesNoRecordedTrial) {
  std::mt19937 random(1);
  size_t acknowledged = 0;
  for (int round = 0; round < 20; ++round) {
    int ends[2];
    ASSERT_EQ(pipe(ends), 0);
    const pid_t child = fork();
    if (child == 0) {
      const auto store = Store::Open(file_);
      while (store.ok() && (*store)->Record(Sample({1}), {.config = "f:a=1"}).ok()) {
        if (write(ends[1], "x", 1) != 1) break;
      }
      _exit(1);
    }
    close(ends[1]);
    usleep(random() % (1000 + 2000 * round));
    kill(child, SIGKILL);
    int status;
    waitpid(child, &status, 0);
    EXPECT_TRUE(WIFSIGNALED(status));
    for (char byte; read(ends[0], &byte, 1) == 1;) ++acknowledged;
    close(ends[0]);
    EXPECT_GE(Must(Must(Store::Open(file_))->Trials(Sample({1}).key)).size(), acknowledged);
  }
  EXPECT_EQ(Must(Raw()->All("PRAGMA integrity_check", {}, [](Row& r) { return r.Text(); })).at(0),
            "ok");
}

TEST_F(FileTest, ReadsGoOnWhenNothingCanBeSaved) {
  Fill();
  const auto store = Must(Store::Open(file_));
  rlimit usual;
  getrlimit(RLIMIT_FSIZE, &usual);
  const rlimit full = {0, usual.rlim_max};
  signal(SIGXFSZ, SIG_IGN);
  Win(*store, Sample({1}), "f:a=7");
  setrlimit(RLIMIT_FSIZE, &full);
  const absl::Status saved = store->SetPin(Sample({1}), "f:a=2");
  const auto found = store->Find(Sample({1}).key);
  setrlimit(RLIMIT_FSIZE, &usual);
  EXPECT_TRUE(absl::StrContains(saved.message(), "save to the cache")) << saved;
  EXPECT_FALSE(Must(found).value().pin);
  Must(store->SetPin(Sample({1}), "f:a=2"));
}

}  // namespace
}  // namespace hone::db
