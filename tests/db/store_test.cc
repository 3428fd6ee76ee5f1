#include "db/store.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "db/database.h"
#include "db/misses.h"
#include "tests/db/samples.h"

namespace hone::db {
namespace {

class StoreTest : public testing::Test {
 protected:
  ScratchFolder folder_;
  std::unique_ptr<Store> store_ = Must(Store::Open(folder_ / "new folder/ca?che#%41.db"));
  const Subject subject_ = Sample({64, 1000});
};

TEST(KeyTest, IdIsFixedForGood) { EXPECT_EQ(Sample({64, 1000}).key.Id(), "6ea89813f5a34ea2"); }

TEST_F(StoreTest, KeepsEveryFieldOfATrial) {
  Trial trial = {.config = "f:a=1",
                 .stamp = {"v1", "d"},
                 .outcome = Outcome::kBuildFailed,
                 .reason = "'); DROP TABLE trials; --",
                 .kernel_us = 0.1,
                 .seconds = 2.5};
  Must(store_->Record(subject_, trial));
  store_ = Must(Store::Open(folder_ / "new folder/ca?che#%41.db"));
  const std::vector<Trial> trials = Must(store_->Trials(subject_.key));
  ASSERT_EQ(trials.size(), 1);
  trial.id = trials[0].id;
  trial.at = trials[0].at;
  EXPECT_TRUE(trials[0] == trial);
  EXPECT_TRUE(Must(store_->LocalTrial(subject_.key, "f:a=1", {"v1", "d"})));
  EXPECT_FALSE(Must(store_->LocalTrial(subject_.key, "f:a=1", {"v2", "d"})));
}

TEST_F(StoreTest, TrialsAloneMakeNoWinner) {
  Must(store_->Record(subject_, {.config = "f:a=1", .kernel_us = 1}));
  EXPECT_EQ(WinnerOf(*store_, subject_), "");
  EXPECT_TRUE(Must(store_->List({}, 10)).entries.empty());
  EXPECT_TRUE(Must(store_->Nearest(subject_.key, 1)).empty());
  EXPECT_EQ(Must(store_->List({.unfinished = true}, 10)).entries.size(), 1);
}

TEST_F(StoreTest, ALaterVerdictOverrulesAFasterOne) {
  Win(*store_, subject_, "f:a=1", 5);
  Win(*store_, subject_, "f:a=2", 9);
  EXPECT_EQ(WinnerOf(*store_, subject_), "f:a=2");
}

TEST_F(StoreTest, EachStampKeepsItsOwnWinner) {
  Win(*store_, subject_, "f:a=1", 5, "v1");
  Win(*store_, subject_, "f:a=2", 9, "v2");
  EXPECT_EQ(WinnerOf(*store_, subject_, "v1"), "f:a=1");
  EXPECT_EQ(WinnerOf(*store_, subject_, "v2"), "f:a=2");
  EXPECT_EQ(WinnerOf(*store_, subject_, "v3"), "f:a=2");
}

TEST_F(StoreTest, GenerationMovesWithVerdictsPinsAndFailuresOnly) {
  const auto other = Must(Store::Open(folder_ / "new folder/ca?che#%41.db", Access::kReadOnly));
  int64_t seen = Must(other->Generation());
  Must(store_->Record(subject_, {.config = "f:a=1"}));
  EXPECT_EQ(Must(other->Generation()), seen);
  for (int step = 0; step < 4; ++step) {
    if (step == 0) Win(*store_, subject_);
    if (step == 1) Must(store_->SetPin(subject_, "f:a=3"));
    if (step == 2) Must(store_->Delete({subject_.key.Id()}));
    if (step == 3) Must(store_->Record(subject_, {.config = "f:a=1", .outcome = Outcome::kWrong}));
    EXPECT_GT(Must(other->Generation()), seen);
    seen = Must(other->Generation());
  }
}

TEST_F(StoreTest, APinAloneMakesAnEntryUntilItIsRemoved) {
  Must(store_->SetPin(subject_, "f:a=3"));
  EXPECT_EQ(Must(store_->Nearest(subject_.key, 1)).at(0).pin.value().config, "f:a=3");
  Must(store_->SetPin(subject_, std::nullopt));
  EXPECT_TRUE(Must(store_->List({}, 10)).entries.empty());
}

TEST_F(StoreTest, DeleteLeavesNothing) {
  Must(store_->Record(subject_, {.config = "f:a=1"}));
  Win(*store_, subject_);
  EXPECT_EQ(Must(store_->Delete({subject_.key.Id(), "unknown"})), 1);
  EXPECT_TRUE(Must(store_->Models()).empty());
  Must(store_->SetPin(subject_, "f:a=3"));
  EXPECT_TRUE(Must(store_->Trials(subject_.key)).empty());
  EXPECT_EQ(WinnerOf(*store_, subject_), "");
}

TEST_F(StoreTest, GetsByTheStartOfAnId) {
  std::map<char, int> starts;
  for (int i = 0; i < 17; ++i) {
    Win(*store_, Sample({i}));
    ++starts[Sample({i}).key.Id()[0]];
  }
  const std::string id = Sample({3}).key.Id();
  EXPECT_EQ(Must(store_->Get(id.substr(0, 8))).id, id);
  const char shared = std::ranges::find_if(starts, [](auto s) { return s.second > 1; })->first;
  EXPECT_TRUE(Fails(store_->Get(std::string(1, shared)), kInvalidArgument, "several"));
  EXPECT_TRUE(Fails(store_->Get("%"), kNotFound, "no entry %"));
}

TEST_F(StoreTest, PagesAreInOrderAndSurviveDeletion) {
  for (const int size : {100, 9, 20}) {
    for (const char* kind : {"op f32", "op f16 log", "other f32"})
      Win(*store_, Sample({size}, kind));
  }
  Win(*store_, Sample({1}, "op f32", "another card"));
  std::vector<std::string> seen;
  Page page;
  do {
    page = Must(store_->List({.models = {"card"}, .op = "op"}, 2, page.next));
    for (const Entry& entry : page.entries) seen.push_back(entry.subject.problem);
    Must(store_->Delete({page.entries.back().id}));
  } while (!page.next.empty());
  EXPECT_EQ(absl::StrJoin(seen, ","),
            "op f16 log 9,op f16 log 20,op f16 log 100,op f32 9,op f32 20,op f32 100");
  EXPECT_EQ(Must(store_->List({.dtype = "f16"}, 10)).entries.size(), 2);
  EXPECT_TRUE(Fails(store_->List({}, 2, "nonsense"), kInvalidArgument, "page token"));
}

TEST_F(StoreTest, NearestCountsSizesBeyondThoseOfTheIndex) {
  for (int64_t last = 1; last <= 64; ++last) Win(*store_, Sample({8, 8, 8, 8, 1, last << 10}));
  Win(*store_, Sample({8, 8, 8, 16, 1, 2}));
  const std::vector<Entry> near = Must(store_->Nearest(Sample({8, 8, 8, 8, 1, 1}).key, 2));
  ASSERT_EQ(near.size(), 2);
  EXPECT_EQ(near[0].subject.key.sizes, (std::vector<int64_t>{8, 8, 8, 16, 1, 2}));
  EXPECT_EQ(near[1].subject.key.sizes, (std::vector<int64_t>{8, 8, 8, 8, 1, 1024}));
}

TEST_F(StoreTest, NearestAgreesWithAScan) {
  std::mt19937 random(1);
  const auto draw = [&] {
    std::vector<int64_t> sizes(3);
    for (int64_t& size : sizes) size = std::exp2(std::uniform_real_distribution(0.0, 14.0)(random));
    return sizes;
  };
  std::vector<std::vector<int64_t>> shapes;
  for (int i = 0; i < 300; ++i) {
    Win(*store_, i % 3 ? Sample(shapes.emplace_back(draw())) : Sample(draw(), "op f16"));
  }
  const std::vector<double> weights = {0.5, 2, 1};
  for (int query = 0; query < 50; ++query) {
    const std::vector<int64_t> wanted = draw();
    const auto distance = [&](const std::vector<int64_t>& sizes) {
      double sum = 0;
      for (int i = 0; i < 3; ++i)
        sum += std::pow(weights[i] * std::log2(1.0 * sizes[i] / wanted[i]), 2);
      return sum;
    };
    std::ranges::sort(shapes, {}, distance);
    const std::vector<Entry> found = Must(store_->Nearest(Sample(wanted).key, 5, weights));
    ASSERT_EQ(found.size(), 5);
    for (int i = 0; i < 5; ++i)
      EXPECT_NEAR(distance(found[i].subject.key.sizes), distance(shapes[i]), 1e-3);
  }
}

TEST_F(StoreTest, AMissThatWasTunedSinceGoesFirst) {
  Must(RecordMisses(*store_, {{Sample({1}), 9}, {Sample({2}), 5}}, 2));
  Win(*store_, Sample({1}));
  Must(RecordMisses(*store_, {{Sample({3}), 1}}, 2));
  const std::vector<Miss> misses = Must(ListMisses(*store_, {}));
  ASSERT_EQ(misses.size(), 2);
  EXPECT_EQ(misses[0].requests, 5);
  EXPECT_EQ(misses[1].requests, 1);

  Must(RecordMisses(*store_, {{Sample({4}), 2}}, 1, Excess::kKeep));
  EXPECT_EQ(Must(ListMisses(*store_, {})).size(), 2);
}

TEST_F(StoreTest, AnExceptionUndoesItsTransaction) {
  const auto run_out = [](Connection& c) -> absl::Status {
    Must(c.Run("INSERT INTO peaks VALUES ('m', 'f32', 1, 1)"));
    throw std::bad_alloc();
  };
  EXPECT_THROW(store_->database().Write(run_out).IgnoreError(), std::bad_alloc);
  Win(*store_, subject_);
  EXPECT_TRUE(Must(store_->Peaks()).empty());
}

TEST_F(StoreTest, MissesAddUpAndTheLeastUsedGo) {
  Must(RecordMisses(*store_, {{Sample({1}), 2}, {Sample({2}), 1}}, 2));
  Must(RecordMisses(*store_, {{Sample({3}), 3}, {Sample({1}), 2}}, 2));
  const std::vector<Miss> misses = Must(ListMisses(*store_, {}));
  ASSERT_EQ(misses.size(), 2);
  EXPECT_TRUE(misses[0].subject.key == Sample({1}).key);
  EXPECT_EQ(misses[0].requests, 4);
  EXPECT_EQ(misses[1].requests, 3);
  EXPECT_TRUE(Must(ListMisses(*store_, {.op = "other"})).empty());
  EXPECT_EQ(Must(ClearMisses(*store_)), 2);
}

}  // namespace
}  // namespace hone::db
