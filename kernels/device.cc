#include "kernels/device.h"

#include <algorithm>
#include <cstring>

#include "absl/strings/str_cat.h"
#include "status/macros.h"

namespace hone {

std::string DeviceInfo::Model() const {
  return absl::StrCat(backend == Backend::kCpu ? "cpu" : "opencl", "|", vendor, "|", name, "|",
                      compute_units, "|", isa);
}

absl::Status Buffer::Fill(int64_t offset, int64_t size, std::byte value) {
  std::fill_n(host_data() + offset, size, value);
  return absl::OkStatus();
}

absl::Status Buffer::CopyFrom(int64_t offset, const Buffer& other, int64_t other_offset,
                              int64_t size) {
  std::copy_n(other.host_data() + other_offset, size, host_data() + offset);
  return absl::OkStatus();
}

absl::StatusOr<bool> Buffer::Equals(int64_t offset, const Buffer& other, int64_t other_offset,
                                    int64_t size) const {
  return size == 0 ||
         std::memcmp(host_data() + offset, other.host_data() + other_offset, size) == 0;
}

absl::StatusOr<std::unique_ptr<Buffer>> Device::Upload(absl::Span<const std::byte> bytes) {
  HONE_ASSIGN_OR_RETURN(std::unique_ptr<Buffer> buffer, Allocate(std::ssize(bytes)));
  HONE_RETURN_IF_ERROR(buffer->Write(0, bytes));
  return buffer;
}

}  // namespace hone
