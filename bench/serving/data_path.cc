// Measures how much of a kernel's speed reaches its caller. `bench/serving/data-path` starts it.
//
// The calls of one table take turns, so that drift in the machine's speed falls on all of them.

#include <algorithm>
#include <cmath>
#include <cstring>
#include <fstream>
#include <iostream>
#include <vector>

#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "base/status.h"
#include "client/client.h"

namespace hone::bench {
namespace {

constexpr int64_t kWidth = 4096;

// Rows differ by a rotation, so that every one has the same sum and none can stand in for the next.
constexpr int64_t kPeriod = kWidth - 3;
float Logit(int64_t column) { return static_cast<float>(column % 97) / 16; }

class Rows {
 public:
  Rows() {
    double sum = 0;
    for (int64_t i = 0; i < kWidth; ++i) sum += std::exp(Logit(i));
    for (int64_t i = 0; i < 2 * kWidth; ++i) {
      logits_.push_back(Logit(i % kWidth));
      results_.push_back(std::exp(logits_.back()) / sum);
    }
  }

  std::string Logits(int64_t first, int64_t count) const {
    std::string bytes;
    for (int64_t row = first; row < first + count; ++row) {
      bytes.append(reinterpret_cast<const char*>(&logits_[row % kPeriod]), kWidth * sizeof(float));
    }
    return bytes;
  }

  // `bytes` start at element `first` of the softmax.
  absl::Status Check(int64_t first, absl::string_view bytes) const {
    for (int64_t i = first; !bytes.empty(); ++i, bytes.remove_prefix(sizeof(float))) {
      float got = 0;
      std::memcpy(&got, bytes.data(), sizeof got);
      const float expected = results_[i / kWidth % kPeriod + i % kWidth];
      if (!(std::abs(got - expected) <= 1e-4f * expected)) {
        return DataLoss(absl::StrFormat("element %d is %g, not %g", i, got, expected));
      }
    }
    return absl::OkStatus();
  }

 private:
  std::vector<float> logits_, results_;
};

v1::Tensor Header(int64_t rows, int64_t columns) {
  v1::Tensor tensor;
  tensor.set_dtype(v1::DTYPE_F32);
  tensor.add_shape(rows);
  tensor.add_shape(columns);
  return tensor;
}

double Median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

class DataPath {
 public:
  DataPath(client::Client daemon, client::Client echo, client::Client tuned_echo,
           client::Session session, std::string device)
      : daemon_(std::move(daemon)),
        echo_(std::move(echo)),
        tuned_echo_(std::move(tuned_echo)),
        session_(std::move(session)),
        device_(std::move(device)) {}

  absl::Status Small() {
    v1::Tensor x = Header(1, 256);
    x.set_data(rows_.Logits(0, 1).substr(0, 1024));
    HONE_ASSIGN_OR_RETURN(const auto uploaded, daemon_.Upload(session_, x, device_));
    v1::ExecuteRequest back = Softmax(uploaded.tensor()), kept = back, empty;
    kept.mutable_destination()->set_keep_in_session(session_.id());
    return Race("1x256 softmax", 301, 30,
                {{"an empty round trip", echo_, empty},
                 {"the same, with honed's pollers", tuned_echo_, empty},
                 {"resident, result kept", daemon_, kept},
                 {"resident, result in the reply", daemon_, back}});
  }

  absl::Status Large() {
    constexpr int64_t kBytes = kWidth * kWidth * sizeof(float);
    v1::ExecuteRequest in_line = Softmax(Header(kWidth, kWidth)), shared = in_line;
    in_line.mutable_inputs(0)->set_data(rows_.Logits(0, kWidth));
    HONE_RETURN_IF_ERROR(
        Race("64 MiB softmax", 15, 1, {{"an echo", echo_, in_line}, {"inline", daemon_, in_line}}));
    HONE_ASSIGN_OR_RETURN(const auto reply, daemon_.Execute(in_line));
    HONE_RETURN_IF_ERROR(rows_.Check(0, reply.output().data()));

    HONE_ASSIGN_OR_RETURN(const auto uploaded,
                          daemon_.Upload(session_, in_line.inputs(0), device_));
    v1::ExecuteRequest resident = Softmax(uploaded.tensor());
    resident.mutable_destination()->set_keep_in_session(session_.id());
    HONE_ASSIGN_OR_RETURN(const auto region, daemon_.CreateRegion(session_, 2 * kBytes));
    char* const mapped = reinterpret_cast<char*>(region.bytes().data());
    in_line.inputs(0).data().copy(mapped, kBytes);
    *shared.mutable_inputs(0)->mutable_shared() = region.At(0);
    *shared.mutable_destination()->mutable_shared() = region.At(kBytes);
    HONE_RETURN_IF_ERROR(
        Race("64 MiB softmax", 41, 3,
             {{"resident", daemon_, resident}, {"shared memory", daemon_, shared}}));
    return rows_.Check(0, {mapped + kBytes, kBytes});
  }

  absl::Status Huge(const std::string& daemon_pid) {
    constexpr int64_t kRows = (int64_t{3} << 30) / kWidth / sizeof(float), kPieceRows = 64;
    const absl::Time start = absl::Now();
    int64_t done = 0;
    std::string piece;
    const auto next = [&]() -> absl::string_view {
      piece = rows_.Logits(done, std::min(kPieceRows, kRows - done));
      done = std::min(done + kPieceRows, kRows);
      return piece;
    };
    HONE_ASSIGN_OR_RETURN(const auto uploaded,
                          daemon_.Upload(session_, Header(kRows, kWidth), device_, next));
    const absl::Time up = absl::Now();
    v1::ExecuteRequest request = Softmax(uploaded.tensor());
    request.mutable_destination()->set_keep_in_session(session_.id());
    HONE_ASSIGN_OR_RETURN(const auto reply, daemon_.Execute(request));
    const absl::Time ran = absl::Now();
    int64_t checked = 0;
    const auto check = [&](absl::string_view bytes) {
      return rows_.Check(std::exchange(checked, checked + bytes.size() / sizeof(float)), bytes);
    };
    HONE_RETURN_IF_ERROR(daemon_.Download(reply.output().handle(), check).status());
    if (checked != kRows * kWidth) return DataLoss("the download is short");

    std::ifstream status("/proc/" + daemon_pid + "/status");
    double peak_kib = 0;
    for (std::string word; status >> word && word != "VmHWM:";) {
    }
    status >> peak_kib;
    absl::PrintF("3 GiB softmax: upload %.1f s, call %.2f s, download and check %.1f s\n",
                 absl::ToDoubleSeconds(up - start), absl::ToDoubleSeconds(ran - up),
                 absl::ToDoubleSeconds(absl::Now() - ran));
    absl::PrintF("the daemon's peak is %.2f GiB, %.3f of input plus output\n", peak_kib * 0x1p-20,
                 peak_kib * 0x1p-20 / 6);
    return daemon_.Release({uploaded.tensor().handle(), reply.output().handle()});
  }

 private:
  struct Entrant {
    const char* name;
    const client::Client& client;
    v1::ExecuteRequest& request;
    std::vector<double> call_us, kernel_us;
  };

  v1::ExecuteRequest Softmax(v1::Tensor x) const {
    v1::ExecuteRequest request;
    request.mutable_op()->mutable_softmax();
    *request.add_inputs() = std::move(x);
    request.set_device(device_);
    request.set_tune(v1::TUNE_MODE_NEVER);
    return request;
  }

  static absl::Status Race(const char* title, int turns, int calls, std::vector<Entrant> entrants) {
    for (int turn = 0; turn < turns; ++turn) {
      for (Entrant& entrant : entrants) {
        for (int call = 0; call < calls; ++call) {
          const absl::Time start = absl::Now();
          HONE_ASSIGN_OR_RETURN(const auto reply, entrant.client.Execute(entrant.request));
          entrant.call_us.push_back(absl::ToDoubleMicroseconds(absl::Now() - start));
          entrant.kernel_us.push_back(reply.kernel_us());
          entrant.request.clear_release();
          if (reply.output().has_handle()) entrant.request.add_release(reply.output().handle());
        }
      }
    }
    absl::PrintF("%-32s %10s %10s %9s\n", title, "call, us", "kernel, us", "of first");
    for (const Entrant& entrant : entrants) {
      absl::PrintF("  %-30s %10.1f %10.1f %9.2f\n", entrant.name, Median(entrant.call_us),
                   Median(entrant.kernel_us),
                   Median(entrant.call_us) / Median(entrants[0].call_us));
    }
    return absl::OkStatus();
  }

  const client::Client daemon_, echo_, tuned_echo_;
  const client::Session session_;
  const std::string device_;
  const Rows rows_;
};

absl::Status MeasureDataPath(const std::vector<std::string>& words) {
  if (words.size() < 5) {
    return InvalidArgument(
        "usage: hone-serving-data DAEMON DAEMON_PID ECHO TUNED_ECHO DEVICE [small|large|huge]...");
  }
  HONE_ASSIGN_OR_RETURN(const auto daemon, client::Client::Connect(words[0]));
  HONE_ASSIGN_OR_RETURN(const auto echo, client::Client::Connect(words[2]));
  HONE_ASSIGN_OR_RETURN(const auto tuned_echo, client::Client::Connect(words[3]));
  HONE_ASSIGN_OR_RETURN(const auto session, daemon.OpenSession());
  DataPath path(daemon, echo, tuned_echo, session, words[4]);
  const auto wanted = [&](const char* part) {
    return words.size() == 5 || std::count(words.begin() + 5, words.end(), part) > 0;
  };
  // First, since a process has only one peak.
  if (wanted("huge")) HONE_RETURN_IF_ERROR(path.Huge(words[1]));
  if (wanted("small")) HONE_RETURN_IF_ERROR(path.Small());
  if (wanted("large")) HONE_RETURN_IF_ERROR(path.Large());
  return absl::OkStatus();
}

}  // namespace
}  // namespace hone::bench

int main(int argc, char** argv) {
  const absl::Status status = hone::bench::MeasureDataPath({argv + 1, argv + argc});
  if (!status.ok()) std::cerr << status.message() << "\n";
  return status.ok() ? 0 : 1;
}
