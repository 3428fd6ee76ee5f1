// Host memory that another process can map.

#ifndef HONE_BASE_MEMORY_FILE_H_
#define HONE_BASE_MEMORY_FILE_H_

#include <fcntl.h>
#include <sys/mman.h>

#include <algorithm>
#include <cerrno>
#include <cstddef>
#include <memory>
#include <system_error>

#include "absl/types/span.h"
#include "base/descriptor.h"
#include "base/status.h"

namespace hone {

// The file has no name and is sealed at its size, so nothing that another holder does to it can
// make an access fault here.
class MemoryFile {
 public:
  // All zeros.
  static absl::StatusOr<MemoryFile> Create(int64_t bytes) {
    Descriptor file(memfd_create("hone-region", MFD_CLOEXEC | MFD_ALLOW_SEALING));
    if (!file.valid() || ftruncate(file.get(), bytes) != 0 ||
        fcntl(file.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0) {
      return Failure(bytes);
    }
    return Map(std::move(file), PROT_READ | PROT_WRITE);
  }

  // Takes one that another process has created.
  static absl::StatusOr<MemoryFile> Map(Descriptor file, int protection) {
    const int64_t bytes = lseek(file.get(), 0, SEEK_END);
    void* const data =
        bytes ? mmap(nullptr, bytes, protection, MAP_SHARED, file.get(), 0) : nullptr;
    if (data == MAP_FAILED) return Failure(bytes);
    // Only advice: the file works without it.
    madvise(data, bytes, MADV_HUGEPAGE);
    return MemoryFile(std::move(file), static_cast<std::byte*>(data), bytes);
  }

  int descriptor() const { return file_.get(); }
  absl::Span<std::byte> bytes() const { return {data_.get(), data_.get_deleter().size}; }

 private:
  struct Unmap {
    void operator()(std::byte* data) const { munmap(data, size); }
    size_t size;
  };

  MemoryFile(Descriptor file, std::byte* data, size_t size)
      : file_(std::move(file)), data_(data, {size}) {}

  static absl::Status Failure(int64_t bytes) {
    return ResourceExhausted("cannot make a region of ", bytes,
                             " bytes: ", std::generic_category().message(errno));
  }

  Descriptor file_;
  std::unique_ptr<std::byte, Unmap> data_;
};

}  // namespace hone

#endif  // HONE_BASE_MEMORY_FILE_H_
