// The right to time kernels on one piece of hardware, shared between threads and processes.

#ifndef HONE_TUNER_LEASE_H_
#define HONE_TUNER_LEASE_H_

#include <atomic>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <mutex>
#include <stop_token>

#include "absl/status/statusor.h"
#include "base/descriptor.h"
#include "kernels/core/device.h"

namespace hone {

// Polled during long calls, on the calling thread. Empty means never.
using Cancelled = std::function<bool()>;
inline absl::Status Cancellation(const Cancelled& cancelled) {
  return cancelled && cancelled() ? absl::CancelledError("cancelled") : absl::OkStatus();
}

// Tuners take turns, and all of them yield to serving, which never waits. Every device that runs
// on the host's cores has the same lease. A process that dies releases what it held.
// Safe from any thread.
class Lease {
 public:
  struct EndServing {
    void operator()(Lease* lease) const;
  };
  // Must not outlive its lease.
  using Hold = std::unique_ptr<Lease, EndServing>;

  // $HONE_LEASE_DIR, or else a folder of this user's under /tmp.
  static std::filesystem::path DefaultDirectory();

  static absl::StatusOr<std::unique_ptr<Lease>> Open(const std::filesystem::path& directory,
                                                     const DeviceInfo& device);
  ~Lease();

  // Pre-empts tuning for as long as the hold lives. Costs a few system calls.
  [[nodiscard]] Hold Serve();

  // The rest is for tuners.

  // Waits until no other tuner has a turn. Shared turns overlap with each other: they are for work
  // that disturbs timing but is not timed. Closing the result ends the turn.
  enum class Turn { kExclusive, kShared };
  absl::StatusOr<Descriptor> TakeTurn(Turn turn, const Cancelled& cancelled);

  bool serving() const;

  // Changes whenever serving starts or ends.
  uint32_t epoch() const { return counters_->epoch; }

  // Returns when serving has started, when `stop` is requested, or spuriously.
  void AwaitServing(const std::stop_token& stop) const;

 private:
  struct Counters {
    std::atomic<uint32_t> epoch;
    std::atomic<uint32_t> bell;  // what AwaitServing sleeps on
  };

  Lease(std::filesystem::path path, Descriptor file, Counters* counters);

  void Ring() const;

  const std::filesystem::path path_;
  const Descriptor file_;
  Counters* const counters_;  // in the mapped file

  mutable std::mutex mutex_;
  int holds_ = 0;
};

}  // namespace hone

#endif  // HONE_TUNER_LEASE_H_
