// Files that released versions wrote. They never change: a new format adds a pair of its own.

#include "absl/strings/str_cat.h"
#include "db/exchange.h"
#include "db/job_queue.h"
#include "db/misses.h"
#include "db/piece_times.h"
#include "tests/db/samples.h"

namespace hone::db {
namespace {

class ReleasedTest : public testing::Test {
 protected:
  static std::string Text(const Store& store) {
    std::string text;
    Must(Export(store, {}, [&](absl::string_view piece) {
      absl::StrAppend(&text, piece);
      return absl::OkStatus();
    }));
    return text;
  }

  static void ExpectEntriesOfVersion1(const Store& store) {
    const Entry softmax = Must(store.Get("09196c71866194f0"));
    EXPECT_EQ(softmax.subject.problem, "softmax --shape 4x8 --dtype f16 --log");
    EXPECT_EQ(softmax.subject.key.Id(), softmax.id);
    EXPECT_EQ(softmax.pin.value().config, "across:isa=avx2,groups=8,threads=1");
    ASSERT_EQ(softmax.verdicts.size(), 1);
    EXPECT_EQ(softmax.verdicts[0].replaces.size(), 1);
    EXPECT_EQ(softmax.verdicts[0].kernel_us, 0.14101416015625);
    EXPECT_EQ(Must(store.Trials(softmax.subject.key)).size(), 3);

    Key near = softmax.subject.key;
    near.sizes[1] = 9;
    EXPECT_EQ(Must(store.Nearest(near, 1)).at(0).id, softmax.id);
    EXPECT_EQ(Must(store.List({}, 10)).entries.size(), 3);
    EXPECT_EQ(Must(store.Peaks()).size(), 1);
  }

  ScratchFolder folder_;
};

TEST_F(ReleasedTest, TheCacheOfVersion1ReadsWholeWithoutBeingChanged) {
  const std::string file = folder_ / "cache.db";
  std::filesystem::copy(HONE_RELEASED "/cache-1.db", file);
  const auto reader = Must(Store::Open(file, Access::kReadOnly));
  ExpectEntriesOfVersion1(*reader);
  EXPECT_EQ(Must(JobQueue(*reader).Tasks(1)).at(1).name, "strided");
  EXPECT_TRUE(Must(ListPieceTimes(*reader)).empty());
  EXPECT_EQ(Text(*reader), FileText(HONE_RELEASED "/export-1.json"));

  // It goes on when another process migrates the file.
  Win(*Must(Store::Open(file)), Sample({1}));
  EXPECT_EQ(WinnerOf(*reader, Sample({1})), "f:a=1");
}

TEST_F(ReleasedTest, TheCacheAndTheExportOfVersion1ReadWhole) {
  std::filesystem::copy(HONE_RELEASED "/cache-1.db", folder_ / "cache.db");
  const auto opened = Must(Store::Open(folder_ / "cache.db"));
  ExpectEntriesOfVersion1(*opened);

  const std::vector<Miss> misses = Must(ListMisses(*opened, {}));
  ASSERT_EQ(misses.size(), 1);
  EXPECT_EQ(misses[0].subject.problem, "softmax --shape 5x7");
  EXPECT_EQ(misses[0].requests, 1);
  const JobQueue queue(*opened);
  EXPECT_EQ(Must(queue.Get(1)).state, JobState::kDone);
  EXPECT_EQ(Must(queue.Tasks(1)).at(1).name, "strided");

  const auto imported = Must(Store::Open(folder_ / "imported.db"));
  const auto any = [](const auto&) { return absl::OkStatus(); };
  const std::string text = FileText(HONE_RELEASED "/export-1.json");
  Must(Import(*imported, {{"export-1.json", text}}, {any, any}, false));
  ExpectEntriesOfVersion1(*imported);
  EXPECT_EQ(Text(*imported), Text(*opened));
  // Until a later version writes more fields.
  EXPECT_EQ(Text(*opened), text);
}

}  // namespace
}  // namespace hone::db
