// Builds a GPU's candidates ahead of their trials, in parallel processes.

#ifndef HONE_TUNER_BUILD_POOL_H_
#define HONE_TUNER_BUILD_POOL_H_

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "kernels/core/config.h"
#include "kernels/core/device.h"
#include "kernels/core/problem.h"
#include "tuner/lease.h"
#include "tuner/worker/process.h"

namespace hone {

// Builders only fill the program cache. A build that fails here is handed on like any other, and
// fails again in its trial, where it is recorded.
class BuildPool {
 public:
  static int SizeFor(const DeviceInfo& device);

  // Each build takes a shared turn on `host`, which must outlive the pool.
  BuildPool(worker::Launch launch, const DeviceInfo& device, Lease& host, double timeout_seconds);

  // Forgets every config that was submitted and not yet taken.
  void Clear();

  // Whether another config would keep a builder busy.
  bool hungry() const;
  bool empty() const;

  void Submit(const Problem& problem, const Config& config);

  // A config whose build has ended, or nothing if none does within `patience`.
  std::optional<Config> Take(std::chrono::milliseconds patience);

 private:
  struct Order {
    Problem problem;
    Config config;
    int64_t batch = 0;
  };

  void Work(const std::stop_token& stop);

  const worker::Launch launch_;
  Lease& host_;
  const double timeout_seconds_;
  const int most_starting_;

  mutable std::mutex mutex_;
  std::condition_variable_any ordered_;
  std::condition_variable finished_;
  std::deque<Order> waiting_;
  std::deque<Config> built_;
  int64_t batch_ = 0;       // counts calls of Clear
  size_t outstanding_ = 0;  // submitted in this batch and not yet taken
  int starting_ = 0;        // builders that are opening the device
  std::vector<std::jthread> builders_;
};

}  // namespace hone

#endif  // HONE_TUNER_BUILD_POOL_H_
