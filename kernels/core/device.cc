#include "kernels/core/device.h"

#include <algorithm>
#include <cstring>

#include "base/status.h"

namespace hone {
namespace {

absl::Status CheckRange(const Buffer& buffer, int64_t offset, int64_t size) {
  if (offset >= 0 && size >= 0 && size <= buffer.size() - offset) return absl::OkStatus();
  return absl::OutOfRangeError(absl::StrCat(
      size, " bytes at ", offset, " do not lie in a buffer of ", buffer.size(), " bytes"));
}

}  // namespace

std::string DeviceInfo::Model() const {
  return generation.empty() ? ReleasedModel() : absl::StrCat(ReleasedModel(), "|", generation);
}

std::string DeviceInfo::ReleasedModel() const {
  constexpr const char* kBackends[] = {"cpu", "opencl", "cuda"};
  return absl::StrCat(kBackends[static_cast<int>(backend)], "|", vendor, "|", name, "|",
                      compute_units, "|", isa);
}

absl::Status Buffer::Write(int64_t offset, absl::Span<const std::byte> bytes) {
  HONE_RETURN_IF_ERROR(CheckRange(*this, offset, std::ssize(bytes)));
  std::ranges::copy(bytes, host_data() + offset);
  return absl::OkStatus();
}

absl::Status Buffer::Read(int64_t offset, absl::Span<std::byte> bytes) const {
  HONE_RETURN_IF_ERROR(CheckRange(*this, offset, std::ssize(bytes)));
  std::copy_n(host_data() + offset, bytes.size(), bytes.data());
  return absl::OkStatus();
}

absl::StatusOr<std::unique_ptr<Buffer>> Buffer::Slice(int64_t offset, int64_t size) {
  HONE_RETURN_IF_ERROR(CheckRange(*this, offset, size));
  return std::make_unique<HostView>(host_data() + offset, size);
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
