#include "server/engine/memory/region.h"

#include <fcntl.h>
#include <sys/mman.h>

#include <cerrno>
#include <system_error>

#include "base/status.h"

namespace hone {

absl::StatusOr<std::shared_ptr<const Region>> Region::Create(DeviceMemory& memory, int64_t bytes) {
  if (bytes <= 0) return InvalidArgument("a region needs a positive size, not ", bytes, " bytes");
  const std::shared_ptr<Region> region(new Region);
  HONE_ASSIGN_OR_RETURN(region->charge_, memory.Take(bytes));
  region->file_ = Descriptor(memfd_create("hone-region", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  const int file = region->file_.get();
  void* data = MAP_FAILED;
  if (region->file_.valid() && ftruncate(file, bytes) == 0 &&
      fcntl(file, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) == 0) {
    data = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  }
  if (data == MAP_FAILED) {
    return ResourceExhausted("cannot make a region of ", bytes,
                             " bytes: ", std::generic_category().message(errno));
  }
  region->bytes_ = absl::MakeSpan(static_cast<std::byte*>(data), bytes);
  // Only advice: the region works without it.
  madvise(data, bytes, MADV_HUGEPAGE);
  return region;
}

Region::~Region() {
  if (!bytes_.empty()) munmap(bytes_.data(), bytes_.size());
}

}  // namespace hone
