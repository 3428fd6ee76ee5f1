// Host memory that the daemon shares with a client.

#ifndef HONE_SERVER_ENGINE_MEMORY_REGION_H_
#define HONE_SERVER_ENGINE_MEMORY_REGION_H_

#include <cstddef>
#include <cstdint>
#include <memory>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "base/memory_file.h"
#include "server/engine/memory/device_memory.h"

namespace hone {

// Its contents may change at any time.
class Region : public MemoryFile {
 public:
  // All zeros, and counted against `memory`'s quota.
  static absl::StatusOr<std::shared_ptr<const Region>> Create(DeviceMemory& memory, int64_t bytes);

  Region(MemoryFile file, DeviceMemory::Charge charge)
      : MemoryFile(std::move(file)), charge_(std::move(charge)) {}

 private:
  DeviceMemory::Charge charge_;
};

}  // namespace hone

#endif  // HONE_SERVER_ENGINE_MEMORY_REGION_H_
