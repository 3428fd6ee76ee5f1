#include "proto/address.h"

#include "gtest/gtest.h"

namespace hone::v1 {
namespace {

TEST(Address, ReadsEachForm) {
  for (const char* text : {"127.0.0.1:7711", "localhost:0", "[::1]:80", "unix:a/b", "unix:/a:b"}) {
    EXPECT_EQ(Address::Parse(text).value().ToString(), text);
  }
  EXPECT_EQ(Address::Parse("unix:///run/hone").value().path, "/run/hone");
  EXPECT_EQ(Address::Parse("unix:/a?b#c%").value().ToTarget(), "unix:/a%3Fb%23c%25");
}

TEST(Address, RefusesWhatGrpcWouldGuessAt) {
  for (const char* text : {"", "localhost", "7711", ":7711", "host:", "host:65536", "::1:80",
                           "/run/hone.sock", "unix:", "http://host:80"}) {
    EXPECT_TRUE(absl::IsInvalidArgument(Address::Parse(text).status())) << text;
  }
  EXPECT_FALSE(Address::Parse("unix:" + std::string(108, 'x')).ok());
}

}  // namespace
}  // namespace hone::v1
