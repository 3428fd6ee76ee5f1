#include "tests/e2e/operations/fixture.h"

#include <csignal>

#include "absl/strings/str_split.h"

namespace hone::testing {

std::unique_ptr<Process> Operations::StartOnTcp(const std::string& options,
                                                const std::string& host) {
  auto daemon = Start("honed --listen " + host + ":0 " + options);
  Eventually([&] { return !daemon->running() || Holds(daemon->err(), "listening on"); });
  const std::string log = daemon->err();
  EXPECT_TRUE(daemon->running()) << log;
  const size_t port = log.rfind(':', log.find('\n', log.find("listening on"))) + 1;
  server_ = "localhost:" + std::to_string(std::atoi(&log[port]));
  return daemon;
}

::testing::AssertionResult Operations::WillNotStart(int code, const std::string& options,
                                                    const std::string& cause) const {
  const auto daemon = Start("honed --listen unix:unused " + options);
  Eventually([&] { return !daemon->running() || Holds(daemon->err(), "listening on"); });
  const Exit exit = daemon->Stop(SIGKILL);
  if (exit.code == code) return Holds(exit.err, cause);
  return ::testing::AssertionFailure() << "it exited " << exit.code << ": " << exit.err;
}

void Operations::AllowFaults() { environment_ = {"LD_PRELOAD=" HONE_FAULTS_LIBRARY}; }

HeldCall::HeldCall(const client::Client& client, const client::Session& session) {
  const auto used = [&] { return client.ListDevices().value().devices(0).resident_bytes(); };
  const int64_t before = used();
  result_ = std::async(std::launch::async, [client, session, go = release_.get_future()] {
    v1::Tensor header;
    header.set_dtype(v1::DTYPE_F32);
    absl::string_view bytes = "four";
    const auto next = [&] {
      go.wait();
      return std::exchange(bytes, "");
    };
    return client.Upload(session, header, "cpu", next).status();
  });
  // A daemon that is too busy to answer is serving it too.
  EXPECT_TRUE(Eventually([&] {
    const auto devices = client.ListDevices();
    return !devices.ok() || devices->devices(0).resident_bytes() > before;
  }));
}

HeldCall::~HeldCall() {
  if (result_.valid()) Finish().IgnoreError();
}

absl::Status HeldCall::Finish() {
  release_.set_value();
  return result_.get();
}

::testing::AssertionResult Refused(const absl::Status& status, absl::StatusCode code,
                                   const std::string& cause) {
  if (status.code() == code) return Holds(std::string(status.message()), cause);
  return ::testing::AssertionFailure() << "expected " << code << ", and got " << status;
}

int CountOf(const std::string& text, const std::string& part) {
  return static_cast<int>(Words(absl::StrSplit(text, part)).size()) - 1;
}

int64_t PeakBytes(pid_t pid) {
  std::ifstream status("/proc/" + std::to_string(pid) + "/status");
  for (std::string word; status >> word && word != "VmHWM:";) {
  }
  int64_t kibibytes = 0;
  status >> kibibytes;
  return kibibytes << 10;
}

}  // namespace hone::testing
