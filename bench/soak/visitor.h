// One of the soak's clients.

#ifndef HONE_BENCH_SOAK_VISITOR_H_
#define HONE_BENCH_SOAK_VISITOR_H_

#include <cstdint>
#include <optional>
#include <random>
#include <string>

#include "absl/status/status.h"
#include "bench/soak/matrix.h"
#include "client/client.h"

namespace hone::soak {

// A call that takes longer has hung.
inline constexpr absl::Duration kPatience = absl::Minutes(2);

// A sweep file of the problems that visitors ask for, so that winners change under them.
std::string SweepOfVisitedProblems();

// For one thread at a time.
class Visitor {
 public:
  struct Errand {
    const char* name;
    int weight;
    absl::Status (Visitor::*run)();
  };

  // `server` is a Unix socket. Some work goes to `other_device`, unless that is empty.
  Visitor(std::string server, std::string other_device, uint64_t seed);

  const Errand& Choose();

  // Any error means that the daemon gave a wrong result or a wrong status.
  absl::Status Run(const Errand& errand);

 private:
  struct Job {
    v1::ExecuteRequest request;
    Matrix answer;
    double tolerance = 0;
  };

  int64_t Below(int64_t limit) { return static_cast<int64_t>(random_() % limit); }
  Job NewJob();

  absl::Status SendInline();
  absl::Status UseResident();
  absl::Status UseSharedMemory();
  absl::Status RunChain();
  absl::Status ForceConfig();
  absl::Status SendInvalid();
  absl::Status TimeOut();
  absl::Status AbandonTransfers();
  absl::Status ReleaseDuringCall();
  absl::Status AbandonTuning();
  absl::Status Query();
  absl::Status Reconnect();

  const std::string server_;
  const std::string other_device_;
  std::mt19937_64 random_;
  std::optional<client::Client> client_;
  std::optional<client::Client> hasty_;  // its calls often time out
  std::optional<client::Session> session_;
};

}  // namespace hone::soak

#endif  // HONE_BENCH_SOAK_VISITOR_H_
