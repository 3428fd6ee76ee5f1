// Loads a daemon with many clients while it sweeps, checks every answer, and watches its memory.

#include <algorithm>
#include <atomic>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <map>
#include <mutex>
#include <thread>

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "base/status.h"
#include "bench/soak/visitor.h"

namespace hone::soak {
namespace {

constexpr int kClients = 32;

// Tuning stands still while anything is served, so each second has a rush and then a lull.
constexpr absl::Duration kRush = absl::Milliseconds(500);

// The run is judged in fifths, the first of which is warm-up.
constexpr int kParts = 5;
constexpr int kLeastSecondsToJudgeMemory = 120;
constexpr double kAllowedGrowth = 1.05;

struct Sample {
  double mebibytes = 0;
  double descriptors = 0;
};

absl::StatusOr<Sample> SampleOf(const std::string& pid) {
  Sample sample;
  std::ifstream status("/proc/" + pid + "/status");
  for (std::string word; status >> word && word != "VmRSS:";) {
  }
  if (!(status >> sample.mebibytes)) return Internal("the daemon has died");
  sample.mebibytes /= 1024;
  std::error_code error;
  const std::filesystem::directory_iterator descriptors("/proc/" + pid + "/fd", error);
  sample.descriptors = static_cast<double>(std::distance(descriptors, {}));
  return sample;
}

double MedianOfPart(const std::vector<Sample>& samples, int part, double Sample::*field) {
  std::vector<double> values;
  for (size_t i = samples.size() * part / kParts; i < samples.size() * (part + 1) / kParts; ++i) {
    values.push_back(samples[i].*field);
  }
  std::ranges::sort(values);
  return values[values.size() / 2];
}

class Soak {
 public:
  Soak(client::Client client, std::string server, std::string pid)
      : client_(std::move(client)), server_(std::move(server)), pid_(std::move(pid)) {}

  absl::Status Run(int seconds) {
    HONE_ASSIGN_OR_RETURN(const auto listed, client_.ListDevices());
    const std::string other_device = listed.devices_size() > 1 ? listed.devices(1).id() : "";
    HONE_RETURN_IF_ERROR(KeepSweeping());
    std::vector<std::jthread> visitors;
    visitors.reserve(kClients);
    for (int seed = 0; seed < kClients; ++seed) {
      visitors.emplace_back(std::bind_front(&Soak::Visit, this), other_device, seed);
    }
    for (int second = 1; second <= seconds && failures_ == 0; ++second) {
      absl::SleepFor(start_ + absl::Seconds(second) - absl::Now());
      HONE_ASSIGN_OR_RETURN(samples_.emplace_back(), SampleOf(pid_));
      HONE_RETURN_IF_ERROR(KeepSweeping());
    }
    for (std::jthread& visitor : visitors) visitor.request_stop();
    visitors.clear();
    if (failures_ > 0) return Internal(absl::StrFormat("%d answers were wrong", failures_.load()));
    HONE_RETURN_IF_ERROR(CheckNothingIsHeld());
    return Report();
  }

 private:
  void Visit(const std::stop_token& stop, const std::string& other_device, int seed) {
    Visitor visitor(server_, other_device, seed);
    while (!stop.stop_requested()) {
      const absl::Duration into_second = (absl::Now() - start_) % absl::Seconds(1);
      if (into_second > kRush) absl::SleepFor(absl::Seconds(1) - into_second);
      const Visitor::Errand& errand = visitor.Choose();
      const absl::Status status = visitor.Run(errand);
      const std::lock_guard lock(mutex_);
      ++errands_[errand.name];
      if (status.ok()) continue;
      ++failures_;
      std::cerr << "client " << seed << ", " << errand.name << ": " << status << "\n";
    }
  }

  // Each sweep has a larger budget than the last, and so goes on from it.
  absl::Status KeepSweeping() {
    HONE_ASSIGN_OR_RETURN(const auto listed, client_.ListJobs({}));
    for (const v1::Job& job : listed.jobs()) {
      if (job.state() == v1::JOB_STATE_FAILED) return Internal(job.error());
      if (job.kind() == v1::JOB_KIND_SWEEP && job.state() != v1::JOB_STATE_DONE) {
        rows_ = rows_before_ + job.tasks_done();
        return absl::OkStatus();
      }
    }
    v1::StartSweepRequest request;
    request.mutable_sweep()->set_content(SweepOfVisitedProblems());
    request.mutable_sweep()->set_name("soak");
    request.mutable_sweep()->set_device("cpu");
    request.mutable_budget()->set_trials(4 * (sweeps_ + 1));
    HONE_ASSIGN_OR_RETURN(const auto started, client_.StartSweep(request));
    rows_ = rows_before_ = sweeps_++ * started.job().tasks();
    return absl::OkStatus();
  }

  // A call that was given up may take a moment to let go.
  absl::Status CheckNothingIsHeld() const {
    for (int attempt = 0; attempt < 100; ++attempt, absl::SleepFor(absl::Milliseconds(100))) {
      HONE_ASSIGN_OR_RETURN(const auto listed, client_.ListDevices());
      if (std::ranges::none_of(listed.devices(), &v1::Device::resident_bytes)) {
        return absl::OkStatus();
      }
    }
    return Internal("the daemon holds resident memory after every session has ended");
  }

  absl::Status Report() const {
    int64_t total = 0;
    for (const auto& [name, count] : errands_) {
      absl::PrintF("%-22s %8d\n", name, count);
      total += count;
    }
    absl::PrintF("%d errands by %d clients, none wrong; %d rows swept meanwhile\n\n", total,
                 kClients, rows_);
    absl::PrintF("fifth  median MiB  descriptors\n");
    for (int part = 0; part < kParts; ++part) {
      absl::PrintF("%5d  %10.1f  %11.0f\n", part + 1,
                   MedianOfPart(samples_, part, &Sample::mebibytes),
                   MedianOfPart(samples_, part, &Sample::descriptors));
    }
    if (rows_ == 0) return Internal("the sweep made no progress");
    if (std::ssize(samples_) >= kLeastSecondsToJudgeMemory &&
        MedianOfPart(samples_, kParts - 1, &Sample::mebibytes) >
            kAllowedGrowth * MedianOfPart(samples_, 1, &Sample::mebibytes)) {
      return Internal("the daemon's memory grew after warm-up");
    }
    return absl::OkStatus();
  }

  const client::Client client_;
  const std::string server_;
  const std::string pid_;
  const absl::Time start_ = absl::Now();

  std::vector<Sample> samples_;
  int64_t sweeps_ = 0;
  int64_t rows_before_ = 0;  // of the sweeps that have ended
  int64_t rows_ = 0;

  std::atomic<int> failures_ = 0;
  std::mutex mutex_;
  std::map<std::string, int64_t> errands_;
};

absl::Status RunSoak(const std::string& server, const std::string& pid, int seconds) {
  HONE_ASSIGN_OR_RETURN(client::Client client,
                        client::Client::Connect(server, {.timeout = kPatience}));
  return Soak(std::move(client), server, pid).Run(seconds);
}

}  // namespace
}  // namespace hone::soak

int main(int argc, char** argv) {
  int seconds = 0;
  if (argc != 4 || !absl::SimpleAtoi(argv[3], &seconds) || seconds < hone::soak::kParts) {
    std::cerr << "Usage: hone-soak unix:PATH DAEMON_PID SECONDS (at least 5)\n";
    return 2;
  }
  const absl::Status status = hone::soak::RunSoak(argv[1], argv[2], seconds);
  if (!status.ok()) std::cerr << "hone-soak: " << status.message() << "\n";
  return status.ok() ? 0 : 1;
}
