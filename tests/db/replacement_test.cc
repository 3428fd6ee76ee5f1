// A cache that is deleted, restored or copied while it is open, or after a kill.

#include <linux/capability.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <thread>

#include "tests/db/samples.h"

namespace hone::db {
namespace {

namespace fs = std::filesystem;

class ReplacementTest : public testing::Test {
 protected:
  ReplacementTest() {
    fs::create_directory(folder_ / "live");
    Add(*Must(Store::Open(backup_)), 100, 50);
  }

  static void Add(Store& store, int first, int count) {
    for (int i = first; i < first + count; ++i) Win(store, Sample({i}));
  }
  static size_t Count(const Store& store) { return Must(store.List({}, 1000)).entries.size(); }
  static size_t Count(const std::string& file) { return Count(*Must(Store::Open(file))); }

  // Leaves them in the log.
  void AddAndDie(int first, int count) const {
    const pid_t child = fork();
    if (child == 0) {
      Add(*Must(Store::Open(file_)).release(), first, count);
      _exit(0);
    }
    waitpid(child, nullptr, 0);
    ASSERT_GT(fs::file_size(file_ + "-wal"), 0);
  }

  // In place, as cp does.
  void Restore() const { fs::copy_file(backup_, file_, fs::copy_options::overwrite_existing); }

  ScratchFolder folder_;
  const std::string file_ = folder_ / "live/cache.db";
  const std::string backup_ = folder_ / "backup.db";
};

TEST_F(ReplacementTest, ABackupThatIsRestoredAfterAKillIsWhole) {
  AddAndDie(0, 1);
  Restore();
  EXPECT_TRUE(Fails(Store::Open(file_, Access::kReadOnly), kFailedPrecondition, "cache.db-wal"));
  EXPECT_EQ(Count(file_), 50);
  EXPECT_GT(fs::file_size(file_ + "-orphan"), 0);
}

TEST_F(ReplacementTest, AnEarlierCopyOfTheSameCacheIsRestoredAsItWas) {
  Restore();
  Add(*Must(Store::Open(file_)), 0, 5);
  AddAndDie(5, 1);
  Restore();
  EXPECT_EQ(Count(file_), 50);
}

TEST_F(ReplacementTest, ACopyFromJustBeforeTheLogBeganIsRestoredAsItWas) {
  Restore();
  AddAndDie(0, 3);
  Restore();
  EXPECT_EQ(Count(file_), 50);
}

TEST_F(ReplacementTest, AnOpenCacheThatIsRenamedOrLosesItsLogStaysWhole) {
  const auto store = Must(Store::Open(file_));
  Add(*store, 0, 2);
  fs::remove(file_ + "-wal");
  Add(*store, 2, 1);
  fs::copy(folder_ / "live", folder_ / "after-a-kill");
  EXPECT_EQ(Count(folder_ / "after-a-kill/cache.db"), 3);

  fs::rename(file_, folder_ / "moved.db");
  EXPECT_EQ(Count(*store), 0);
  EXPECT_EQ(Count(folder_ / "moved.db"), 3);
}

TEST_F(ReplacementTest, AnEmptyLogKeepsNoReaderOut) {
  AddAndDie(0, 1);
  Restore();
  fs::resize_file(file_ + "-wal", 0);
  EXPECT_EQ(Count(*Must(Store::Open(file_, Access::kReadOnly))), 50);
}

TEST_F(ReplacementTest, AKilledCacheKeepsItsLogWhenTouchedOrCopiedWithItsFolder) {
  Restore();
  AddAndDie(0, 3);
  fs::copy(folder_ / "live", folder_ / "copy");
  fs::last_write_time(file_, fs::file_time_type::clock::now() + std::chrono::hours(1));
  EXPECT_EQ(Count(file_), 53);
  EXPECT_EQ(Count(folder_ / "copy/cache.db"), 53);
}

TEST_F(ReplacementTest, EveryOpenStoreMovesToTheFileThatHasTheName) {
  const std::pair<std::function<void()>, size_t> ways[] = {
      {[&] { Restore(); }, 50},
      {[&] { fs::remove(file_); }, 0},
      {[&] { fs::remove_all(folder_ / "live"); }, 0},
      {[&] { fs::rename(backup_, file_); }, 50}};
  for (const auto& [replace, held] : ways) {
    {
      const auto first = Must(Store::Open(file_)), second = Must(Store::Open(file_));
      const auto reader = Must(Store::Open(file_, Access::kReadOnly));
      Add(*first, 0, 2);
      const int64_t generation = Must(second->Generation());
      replace();
      Add(*first, 10, 1);
      Add(*second, 11, 1);
      EXPECT_GT(Must(second->Generation()), generation);
      EXPECT_EQ(Count(*reader), held + 2);
    }
    EXPECT_EQ(Count(file_), held + 2);
  }
}

TEST_F(ReplacementTest, AStoreLeavesAForeignFileAloneThatTakesItsName) {
  const auto store = Must(Store::Open(file_));
  Add(*store, 0, 1);
  const std::string text(10'000, 'x');
  std::ofstream(file_) << text;
  EXPECT_TRUE(Fails(store->SetPin(Sample({1}), "f:a=1"), kFailedPrecondition, "not a hone cache"));
  EXPECT_TRUE(FileText(file_) == text);
}

TEST_F(ReplacementTest, AReaderThatCannotWriteTheFolderSeesALaterWriter) {
  Restore();
  fs::permissions(folder_ / "live", fs::perms::owner_read | fs::perms::owner_exec);
  std::unique_ptr<Store> reader;
  std::jthread([&] {
    // Permissions bind this thread even if it is root's.
    __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3};
    __user_cap_data_struct none[2] = {};
    syscall(SYS_capset, &header, none);
    reader = Must(Store::Open(file_, Access::kReadOnly));
    EXPECT_EQ(Count(*reader), 50);
  }).join();
  EXPECT_FALSE(fs::exists(file_ + "-wal"));
  fs::permissions(folder_ / "live", fs::perms::owner_all);
  const auto writer = Must(Store::Open(file_));
  Add(*writer, 0, 2);
  EXPECT_EQ(Count(*reader), 52);
}

}  // namespace
}  // namespace hone::db
