#include "tests/e2e/fixture.h"

#include <cstring>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "client/tensor.h"
#include "nlohmann/json.hpp"

namespace hone::testing {

EndToEnd::EndToEnd() {
  std::filesystem::create_directory(scratch_.Path("no-drivers"));
  environment_ = {"OCL_ICD_VENDORS=" + scratch_.Path("no-drivers")};
}

std::unique_ptr<Process> EndToEnd::Start(const std::string& command_line) const {
  Words environment = environment_;
  if (!server_.empty()) environment.push_back("HONE_SERVER=" + server_);
  return std::make_unique<Process>(
      scratch_, Words(absl::StrSplit(command_line, ' ', absl::SkipEmpty())), environment);
}

std::unique_ptr<Process> EndToEnd::StartDaemon(const std::string& options,
                                               const std::string& socket) {
  server_ = "unix:" + scratch_.Path(socket);
  auto daemon = Start("honed --listen " + server_ + " " + options);
  Eventually([&] { return !daemon->running() || Holds(daemon->err(), "listening on"); });
  EXPECT_TRUE(daemon->running()) << daemon->err();
  return daemon;
}

client::Client EndToEnd::Connect() const { return client::Client::Connect(server_).value(); }

std::string EndToEnd::Text(const std::string& words) const {
  const Exit exit = Hone(words);
  EXPECT_EQ(exit.code, 0) << "hone " << words << "\n" << exit.err;
  return exit.out;
}

Json EndToEnd::Ask(const std::string& words) const { return Json::parse(Text(words + " --json")); }

::testing::AssertionResult EndToEnd::Fails(int code, const std::string& words,
                                           const std::string& cause) const {
  const Exit exit = Hone(words);
  if (exit.code == code && Holds(exit.err, cause)) return ::testing::AssertionSuccess();
  return ::testing::AssertionFailure()
         << "hone " << words << "\nshould exit " << code << " with '" << cause << "', but exited "
         << exit.code << ": " << exit.err;
}

void EndToEnd::SaveFloats(const std::string& name, std::vector<int64_t> shape,
                          const std::vector<float>& values) const {
  const client::NpyArray array{client::NpyType::kFloat32, std::move(shape), BytesOf(values)};
  EXPECT_EQ(client::WriteNpy(scratch_.Path(name), array), absl::OkStatus());
}

std::vector<float> EndToEnd::LoadFloats(const std::string& name) const {
  const std::string data =
      client::ToTensor(client::ReadNpy(scratch_.Path(name)).value(), v1::DTYPE_F32).value().data();
  std::vector<float> values(data.size() / sizeof(float));
  std::memcpy(values.data(), data.data(), data.size());
  return values;
}

::testing::AssertionResult Holds(const std::string& text, const std::string& part) {
  if (absl::StrContains(text, part)) return ::testing::AssertionSuccess();
  return ::testing::AssertionFailure() << "no '" << part << "' in:\n" << text;
}

v1::Problem SoftmaxProblem(int64_t rows, int64_t columns) {
  v1::Problem problem;
  problem.mutable_op()->mutable_softmax();
  problem.set_dtype(v1::DTYPE_F32);
  v1::Shape& shape = *problem.add_input_shapes();
  shape.add_sizes(rows);
  shape.add_sizes(columns);
  return problem;
}

v1::ExecuteRequest ConstantMatmul(int64_t m, int64_t n, int64_t k, float a, float b) {
  const auto constant = [](int64_t rows, int64_t columns, float value) {
    const std::string data = BytesOf(std::vector(rows * columns, value));
    return client::ToTensor({client::NpyType::kFloat32, {rows, columns}, data}, v1::DTYPE_F32);
  };
  v1::ExecuteRequest request;
  request.mutable_op()->mutable_matmul();
  *request.add_inputs() = constant(m, k, a).value();
  *request.add_inputs() = constant(k, n, b).value();
  request.set_device("cpu");
  request.set_tune(v1::TUNE_MODE_NEVER);
  return request;
}

std::string BytesOf(const std::vector<float>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(float)};
}

}  // namespace hone::testing
