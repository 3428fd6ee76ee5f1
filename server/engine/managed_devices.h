// This machine's devices, and the names by which users ask for them.

#ifndef HONE_SERVER_ENGINE_MANAGED_DEVICES_H_
#define HONE_SERVER_ENGINE_MANAGED_DEVICES_H_

#include <atomic>
#include <chrono>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/time/time.h"
#include "db/records.h"
#include "kernels/core/device.h"
#include "kernels/core/problem.h"
#include "tuner/lease.h"
#include "tuner/tuner.h"

namespace hone {

// A device with what the engine keeps for it.
struct ManagedDevice {
  using Clock = std::chrono::steady_clock;

  const DeviceInfo& info() const { return device->info(); }
  const DeviceInfo& unprobed() const { return device->unprobed(); }
  db::Key KeyOf(const Problem& problem) const {
    return {model, problem.key().kind, problem.key().sizes};
  }

  bool SuitsAuto() const { return Clock::now() > shunned_until.load() && !device->IsDown(); }

  std::unique_ptr<Device> device;
  std::unique_ptr<Lease> lease;
  std::string model;
  std::vector<std::string> models;  // that one, and any other that an older hone gave this hardware
  std::atomic<Clock::time_point> shunned_until;  // by "auto", since its driver could run nothing

  std::mutex peaks_mutex;
  std::map<DType, std::pair<db::Peak, absl::Time>> peaks;  // and when they were measured
};

inline bool IsAuto(absl::string_view device) { return device.empty() || device == "auto"; }

class ManagedDevices {
 public:
  static absl::StatusOr<ManagedDevices> Discover(const TunerOptions& options);

  const std::vector<std::unique_ptr<ManagedDevice>>& all() const { return all_; }
  const std::vector<std::string>& notes() const { return notes_; }
  ManagedDevice& cpu() const { return *all_.front(); }

  // An id, "gpu" or "auto". Without the cache's help, "auto" is a GPU, else "cpu". It passes over
  // any that is down, that cannot run `problem`, or that is not of the back end of its `family`.
  absl::StatusOr<ManagedDevice*> Find(absl::string_view device, const Problem* problem = nullptr,
                                      absl::string_view family = "") const;

  // The ids of the devices that have failed and not come back.
  std::vector<std::string> Down() const;

  // The device `id` if it has that hardware, else another that has, else null.
  ManagedDevice* WithModel(absl::string_view model, absl::string_view id = "") const;

 private:
  std::vector<std::unique_ptr<ManagedDevice>> all_;
  std::vector<std::string> notes_;
};

}  // namespace hone

#endif  // HONE_SERVER_ENGINE_MANAGED_DEVICES_H_
