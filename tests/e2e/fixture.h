// Tests of the real honed and the real hone, as their users meet them.

#ifndef HONE_TESTS_E2E_FIXTURE_H_
#define HONE_TESTS_E2E_FIXTURE_H_

#include <memory>
#include <string>
#include <vector>

#include "client/client.h"
#include "gtest/gtest.h"
#include "nlohmann/json_fwd.hpp"
#include "tests/e2e/process.h"

namespace hone::testing {

using Json = nlohmann::json;

// Command lines are split at spaces. Programs see no OpenCL driver, which makes them start sooner,
// until a test clears `environment_`.
class EndToEnd : public ::testing::Test {
 protected:
  EndToEnd();

  std::unique_ptr<Process> Start(const std::string& command_line) const;

  // Returns once it listens. `hone` and Connect use the latest.
  std::unique_ptr<Process> StartDaemon(const std::string& options = "--cache cache.db",
                                       const std::string& socket = "socket");
  client::Client Connect() const;

  // With no daemon started, these use a private one.
  Exit Hone(const std::string& words) const { return Start("hone " + words)->Wait(); }
  std::string Text(const std::string& words) const;  // standard output; it must succeed
  Json Ask(const std::string& words) const;          // the same with --json

  ::testing::AssertionResult Fails(int code, const std::string& words,
                                   const std::string& cause) const;

  void SaveFloats(const std::string& name, std::vector<int64_t> shape,
                  const std::vector<float>& values) const;
  std::vector<float> LoadFloats(const std::string& name) const;

  Scratch scratch_;
  Words environment_;
  std::string server_;
};

::testing::AssertionResult Holds(const std::string& text, const std::string& part);

v1::Problem SoftmaxProblem(int64_t rows, int64_t columns);

// [m, k] of `a` times [k, n] of `b`, on "cpu", queueing no tuning.
v1::ExecuteRequest ConstantMatmul(int64_t m, int64_t n, int64_t k, float a, float b);

std::string BytesOf(const std::vector<float>& values);

}  // namespace hone::testing

#endif  // HONE_TESTS_E2E_FIXTURE_H_
