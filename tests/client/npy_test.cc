#include "client/npy.h"

#include <sys/resource.h>

#include <algorithm>
#include <csignal>
#include <random>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/status.h"
#include "client/files.h"
#include "gtest/gtest.h"
#include "tests/client/scratch.h"

namespace hone::client {
namespace {

using ::hone::testing::Scratch;
using namespace std::string_literals;

constexpr const char* kCodes[] = {"f2", "f4", "f8", "u1", "i1", "i2", "i4", "i8"};

std::string NpyBytes(const std::string& dictionary, const std::string& data, char version = 1) {
  const uint32_t length = dictionary.size() + 1;
  return "\x93NUMPY"s + version + '\0' +
         std::string(reinterpret_cast<const char*>(&length), version == 1 ? 2 : 4) + dictionary +
         "\n" + data;
}

std::string Dictionary(const std::string& descr, const std::string& shape, bool fortran = false) {
  return absl::StrCat("{'descr': ", descr, ", 'fortran_order': ", fortran ? "True" : "False",
                      ", 'shape': ", shape, ", }");
}

absl::StatusOr<NpyArray> Parse(const std::string& bytes) {
  std::istringstream stream(bytes);
  HONE_ASSIGN_OR_RETURN(const NpyHeader header, ReadNpyHeader(stream, "x.npy"));
  return ReadNpyData(stream, header, "x.npy");
}

NpyArray RandomArray(std::mt19937& random) {
  NpyArray array{static_cast<NpyType>(random() % std::size(kCodes))};
  size_t bytes = SizeOf(array.type);
  for (int rank = random() % 5; rank > 0; --rank) bytes *= array.shape.emplace_back(random() % 6);
  while (array.data.size() < bytes) array.data.push_back(random());
  return array;
}

// The file that NumPy writes for the array in that layout.
std::string Encode(const NpyArray& array, char version, bool fortran, bool big_endian) {
  const int size = SizeOf(array.type);
  const int64_t count = array.data.size() / size;
  std::string data = array.data;
  for (int64_t flat = 0; flat < count; ++flat) {
    int64_t rest = flat, place = 0;
    for (auto extent = array.shape.rbegin(); extent != array.shape.rend(); ++extent) {
      place = place * *extent + rest % *extent;
      rest /= *extent;
    }
    std::string element = array.data.substr(flat * size, size);
    if (big_endian) std::ranges::reverse(element);
    data.replace((fortran ? place : flat) * size, size, element);
  }
  const std::string descr =
      absl::StrCat("'", big_endian ? ">" : "<", kCodes[static_cast<int>(array.type)], "'");
  const std::string shape =
      absl::StrCat("(", absl::StrJoin(array.shape, ", "), array.shape.size() == 1 ? ",)" : ")");
  return NpyBytes(Dictionary(descr, shape, fortran), data, version);
}

TEST(Npy, EveryVersionAndLayoutGivesTheSameArray) {
  std::mt19937 random(1);
  for (int i = 0; i < 300; ++i) {
    const NpyArray array = RandomArray(random);
    const auto read = Parse(Encode(array, 1 + i % 3, i & 1, i & 2));
    ASSERT_TRUE(read.ok()) << read.status();
    ASSERT_EQ(*read, array) << "case " << i;
  }
}

TEST(Npy, FortranOrderIsTransposed) {
  EXPECT_EQ(Parse(NpyBytes(Dictionary("'|u1'", "(2, 3)", true), "adbecf"))->data, "abcdef");
}

TEST(Npy, WhatIsWrittenReadsBack) {
  const Scratch scratch;
  std::mt19937 random(2);
  for (int i = 0; i < 100; ++i) {
    const NpyArray array = RandomArray(random);
    ASSERT_TRUE(WriteNpy(scratch.Path("a.npy"), array).ok());
    ASSERT_EQ(ReadNpy(scratch.Path("a.npy")).value(), array);
    ASSERT_EQ((scratch.Read("a.npy").size() - array.data.size()) % 64, 0);
  }
}

TEST(Npy, AnArrayWithoutItsDataIsNotWritten) {
  EXPECT_TRUE(absl::IsInvalidArgument(WriteNpy("/dev/null", {NpyType::kFloat32, {2, 3}})));
}

TEST(Npy, WritesTheBytesThatNumPyDoes) {
  const Scratch scratch;
  ASSERT_TRUE(WriteNpy(scratch.Path("a.npy"), {NpyType::kInt8, {3}, "abc"}).ok());
  EXPECT_EQ(scratch.Read("a.npy"),
            "\x93NUMPY\1\0v\0{'descr': '|i1', 'fortran_order': False, 'shape': (3,), }"s +
                std::string(60, ' ') + "\nabc");
}

TEST(Npy, ReadsHeadersOfOtherWriters) {
  const NpyArray expected{NpyType::kUint8, {1, 2}, "ab"};
  for (const char* dictionary : {"{'shape': (1L, 2L), 'fortran_order': False, 'descr': '|u1'}",
                                 R"({"descr":"u1","fortran_order":False,"shape":(1,2,)})"}) {
    EXPECT_EQ(Parse(NpyBytes(dictionary, "ab")).value(), expected) << dictionary;
  }
}

TEST(Npy, ARefusalNamesTheFileAndTheCause) {
  const std::string good = NpyBytes(Dictionary("'<f4'", "(1,)"), "1234");
  const std::pair<std::string, const char*> cases[] = {
      {"", "is empty"},
      {"1,2,3\n4,5,6\n", "not a .npy file"},
      {"PK\3\4archive", ".npz"},
      {NpyBytes("{}", "", 4), "version 4"},
      {good.substr(0, 30), "cut short"},
      {good.substr(0, good.size() - 1), "needs 4 bytes of data, and it holds 3"},
      {good + good, "several arrays"},
      {NpyBytes(Dictionary("'<c8'", "(0,)"), ""), "'<c8'"},
      {NpyBytes(Dictionary("'|O'", "(0,)"), ""), "'|O'"},
      {NpyBytes(Dictionary("[('a', '<f4')]", "(0,)"), ""), "records"},
      {NpyBytes(Dictionary("'<f4'", "(-1,)"), ""), "shape"},
      {NpyBytes(Dictionary("'<f4'", "(4294967296, 4294967296)"), ""), "2^48"},
      {NpyBytes(Dictionary("'<f4'", "(" + absl::StrJoin(std::vector(65, 1), ",") + ")"), ""),
       "over 64 axes"},
      {NpyBytes(Dictionary("'<f8'", "(1000000000000,)"), ""), "cut short"},
  };
  for (const auto& [bytes, cause] : cases) {
    const absl::Status status = Parse(bytes).status();
    EXPECT_TRUE(absl::IsInvalidArgument(status)) << cause;
    EXPECT_TRUE(absl::StartsWith(status.message(), "x.npy ")) << status;
    EXPECT_TRUE(absl::StrContains(status.message(), cause)) << status;
  }
}

TEST(Npy, DamageGivesAnErrorOrAConsistentArray) {
  std::mt19937 random(3);
  for (int i = 0; i < 3000; ++i) {
    std::string bytes = Encode(RandomArray(random), 1 + i % 3, i & 1, false);
    ASSERT_FALSE(Parse(bytes.substr(0, random() % bytes.size())).ok());
    bytes[random() % std::min<size_t>(bytes.size(), 80)] = i & 2 ? random() : '0' + random() % 10;
    if (const auto array = Parse(bytes); array.ok()) {
      size_t size = SizeOf(array->type);
      for (int64_t extent : array->shape) size *= extent;
      ASSERT_EQ(array->data.size(), size);
    }
  }
}

TEST(Files, AFailedWriteLeavesTheOldFileAndNoOther) {
  const Scratch scratch;
  const std::string path = scratch.Write("out", "old");
  rlimit before;
  getrlimit(RLIMIT_FSIZE, &before);
  const rlimit small = {100, before.rlim_max};
  std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &small);
  const absl::Status status = WriteFile(path, {std::string(100000, 'x')});
  setrlimit(RLIMIT_FSIZE, &before);

  EXPECT_EQ(status.message(), "cannot write " + path + ": File too large");
  EXPECT_EQ(scratch.Read("out"), "old");
  EXPECT_EQ(std::ranges::distance(std::filesystem::directory_iterator(scratch.folder())), 1);
}

TEST(Files, ReplacingKeepsLinksAndPermissions) {
  const Scratch scratch;
  const auto owner_only = std::filesystem::perms(0600);
  std::filesystem::permissions(scratch.Write("real", "old"), owner_only);
  std::filesystem::create_symlink("real", scratch.Path("link"));
  ASSERT_TRUE(WriteFile(scratch.Path("link"), {"n", "ew"}).ok());
  EXPECT_EQ(scratch.Read("real"), "new");
  EXPECT_TRUE(std::filesystem::is_symlink(scratch.Path("link")));
  EXPECT_EQ(std::filesystem::status(scratch.Path("real")).permissions(), owner_only);
}

TEST(Files, BadPathsAreBadInput) {
  const Scratch scratch;
  const std::string file = scratch.Write("file", "12345");
  for (const std::string& path : {scratch.folder(), scratch.Path("no/such"), file + "/x", ""s}) {
    EXPECT_TRUE(absl::IsInvalidArgument(CheckWritable(path))) << path;
    EXPECT_TRUE(absl::IsInvalidArgument(ReadFile(path, 10).status())) << path;
  }
  EXPECT_EQ(ReadFile(file, 5).value(), "12345");
  EXPECT_TRUE(absl::IsInvalidArgument(ReadFile(file, 4).status()));
}

}  // namespace
}  // namespace hone::client
