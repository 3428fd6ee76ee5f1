// Finds this machine's devices.

#ifndef HONE_KERNELS_DISCOVERY_H_
#define HONE_KERNELS_DISCOVERY_H_

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "kernels/core/device.h"

namespace hone {

struct DeviceOptions {
  // Where built programs are kept; any number of processes may share it. Empty keeps none.
  std::filesystem::path program_cache;

  // Probes a device in another process, since a driver's compiler can crash. If it is empty, or
  // gives nothing, this process probes.
  std::function<std::optional<DeviceInfo>(const DeviceInfo& unprobed)> probe;

  // Which drivers DiscoverDevices may load.
  bool opencl = true;
  bool cuda = true;

  // The most threads that `cpu` uses, if it is above 0. By default it is $HONE_THREADS.
  int cpu_threads = 0;
};

// A driver may keep built programs in a cache of its own, and crash on one that is damaged. Every
// build is given the salt in this file as an option, so a new salt leaves that cache behind.
inline std::filesystem::path SaltFile(const DeviceOptions& options) {
  return options.program_cache.empty() ? "" : options.program_cache / "salt";
}

struct Discovery {
  std::vector<std::unique_ptr<Device>> devices;  // `cpu` first, always
  std::vector<std::string> notes;                // for the user: why a device is missing
};

// Opens none of them.
Discovery DiscoverDevices(const DeviceOptions& options);

// Finds that device alone; it loads no other back end's driver. NOT_FOUND for an unknown id.
absl::StatusOr<std::unique_ptr<Device>> OpenDevice(absl::string_view id,
                                                   const DeviceOptions& options);

}  // namespace hone

#endif  // HONE_KERNELS_DISCOVERY_H_
