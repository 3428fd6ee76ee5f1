// Measures what background tuning costs a steady client. `bench/serving/run` starts it.
//
// Each round asks for a new problem, which queues a job, and sends requests until the job ends. It
// then sends as many with the daemon idle, so that drift in the machine's speed falls on both.

#include <algorithm>
#include <iostream>
#include <random>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "base/status.h"
#include "client/client.h"
#include "client/tensor.h"

namespace hone::bench {
namespace {

constexpr int kRequestsPerSecond = 20;
constexpr int64_t kRows = 16, kColumns = 1000;
constexpr int kLongestJobSeconds = 300;

v1::Tensor Noise(int64_t rows, int64_t columns) {
  std::mt19937 random;
  std::vector<float> values(rows * columns);
  for (float& value : values) value = std::uniform_real_distribution<float>(-4, 4)(random);
  const std::string data(reinterpret_cast<char*>(values.data()), values.size() * sizeof(float));
  return *client::ToTensor({client::NpyType::kFloat32, {rows, columns}, data}, v1::DTYPE_F32);
}

double Percentile(std::vector<double> values, int percent) {
  std::ranges::sort(values);
  return values[(values.size() - 1) * percent / 100];
}

// Sends one second's requests, adds their milliseconds, and returns the state of the latest job.
absl::StatusOr<v1::JobState> SendForASecond(const client::Client& client,
                                            const v1::ExecuteRequest& request,
                                            std::vector<double>& milliseconds) {
  for (int i = 0; i < kRequestsPerSecond; ++i) {
    const absl::Time start = absl::Now();
    HONE_RETURN_IF_ERROR(client.Execute(request).status());
    milliseconds.push_back(absl::ToDoubleMilliseconds(absl::Now() - start));
    absl::SleepFor(start + absl::Seconds(1) / kRequestsPerSecond - absl::Now());
  }
  HONE_ASSIGN_OR_RETURN(const auto list, client.ListJobs({}));
  if (list.jobs().empty()) return Internal("the miss queued no job");
  return list.jobs(0).state();
}

absl::Status Measure(const std::string& server, const std::string& device, int rounds) {
  HONE_ASSIGN_OR_RETURN(const auto client, client::Client::Connect(server));
  v1::ExecuteRequest served;
  served.mutable_op()->mutable_softmax();
  *served.add_inputs() = Noise(kRows, kColumns);
  served.set_device(device);
  served.set_tune(v1::TUNE_MODE_NOW);
  HONE_RETURN_IF_ERROR(client.Execute(served).status());

  std::vector<double> tuning, idle;
  for (int round = 0; round < rounds; ++round) {
    const int64_t size = 384 + 64 * round;
    v1::ExecuteRequest missed;
    missed.mutable_op()->mutable_matmul();
    *missed.add_inputs() = Noise(size, size);
    *missed.add_inputs() = Noise(size, size);
    missed.set_device(device);
    HONE_RETURN_IF_ERROR(client.Execute(missed).status());

    int seconds = 0;
    for (v1::JobState state = v1::JOB_STATE_QUEUED; state != v1::JOB_STATE_DONE; ++seconds) {
      if (state > v1::JOB_STATE_DONE || seconds == kLongestJobSeconds) {
        return Internal("the job did not complete: " + v1::JobState_Name(state));
      }
      HONE_ASSIGN_OR_RETURN(state, SendForASecond(client, served, tuning));
    }
    absl::PrintF("Background tuning of matmul %1$dx%1$dx%1$d completed in %2$d s.\n", size,
                 seconds);
    while (seconds-- > 0) HONE_RETURN_IF_ERROR(SendForASecond(client, served, idle).status());
  }

  absl::PrintF("\nsoftmax %dx%d on %s, %d requests a second, %d requests in each state\n", kRows,
               kColumns, device, kRequestsPerSecond, idle.size());
  absl::PrintF("%-6s  %9s  %9s  %s\n", "", "idle ms", "tuning ms", "change");
  for (int percent : {50, 99}) {
    const double before = Percentile(idle, percent), after = Percentile(tuning, percent);
    absl::PrintF("p%-5d  %9.3f  %9.3f  %+.3f ms, %+.1f%%\n", percent, before, after, after - before,
                 100 * (after / before - 1));
  }
  return absl::OkStatus();
}

}  // namespace
}  // namespace hone::bench

int main(int argc, char** argv) {
  int rounds = 0;
  if (argc != 4 || !absl::SimpleAtoi(argv[3], &rounds) || rounds < 1) {
    std::cerr << "Usage: hone-serving-latency SERVER DEVICE ROUNDS\n";
    return 2;
  }
  const absl::Status status = hone::bench::Measure(argv[1], argv[2], rounds);
  if (!status.ok()) std::cerr << status.message() << "\n";
  return status.ok() ? 0 : 1;
}
