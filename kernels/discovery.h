// Finds this machine's devices.

#ifndef HONE_KERNELS_DISCOVERY_H_
#define HONE_KERNELS_DISCOVERY_H_

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "kernels/core/device.h"

namespace hone {

struct DeviceOptions {
  // Where built OpenCL programs are kept; any number of processes may share it. Empty keeps none.
  std::filesystem::path program_cache;
};

struct Discovery {
  std::vector<std::unique_ptr<Device>> devices;  // `cpu` first, always
  std::vector<std::string> notes;                // for the user: why a device is missing
};

Discovery DiscoverDevices(const DeviceOptions& options);

// Opens that device alone; `cpu` loads no OpenCL driver. NOT_FOUND for an unknown id.
absl::StatusOr<std::unique_ptr<Device>> OpenDevice(absl::string_view id,
                                                   const DeviceOptions& options);

}  // namespace hone

#endif  // HONE_KERNELS_DISCOVERY_H_
