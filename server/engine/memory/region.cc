#include "server/engine/memory/region.h"

#include "base/status.h"

namespace hone {

absl::StatusOr<std::shared_ptr<const Region>> Region::Create(DeviceMemory& memory, int64_t bytes) {
  if (bytes <= 0) return InvalidArgument("a region needs a positive size, not ", bytes, " bytes");
  HONE_ASSIGN_OR_RETURN(DeviceMemory::Charge charge, memory.Take(bytes));
  HONE_ASSIGN_OR_RETURN(MemoryFile file, MemoryFile::Create(bytes));
  return std::make_shared<const Region>(std::move(file), std::move(charge));
}

}  // namespace hone
