// Host memory that another process can map.

#ifndef HONE_SERVER_ENGINE_MEMORY_REGION_H_
#define HONE_SERVER_ENGINE_MEMORY_REGION_H_

#include <cstddef>
#include <cstdint>
#include <memory>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "base/descriptor.h"
#include "server/engine/memory/device_memory.h"

namespace hone {

// Its file has no name and is sealed at its size, so nothing that another holder does to it can
// make an access fault here. Its contents may change at any time.
class Region {
 public:
  // All zeros, and counted against `memory`'s quota.
  static absl::StatusOr<std::shared_ptr<const Region>> Create(DeviceMemory& memory, int64_t bytes);
  ~Region();

  int descriptor() const { return file_.get(); }
  absl::Span<std::byte> bytes() const { return bytes_; }

 private:
  Region() = default;

  DeviceMemory::Charge charge_;
  Descriptor file_;
  absl::Span<std::byte> bytes_;
};

}  // namespace hone

#endif  // HONE_SERVER_ENGINE_MEMORY_REGION_H_
