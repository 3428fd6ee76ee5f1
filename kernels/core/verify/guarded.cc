#include "kernels/core/verify/guarded.h"

#include "base/status.h"

namespace hone::verify {

absl::StatusOr<Guarded> Guarded::Create(Device& device, int64_t bytes) {
  constexpr int64_t kGuardBytes = 16 * Buffer::kSliceAlignment;
  constexpr std::byte kGuardByte{0xC3};
  Guarded self;
  HONE_ASSIGN_OR_RETURN(self.guard_, device.Upload(Bytes(kGuardBytes, kGuardByte)));
  HONE_ASSIGN_OR_RETURN(self.arena_, device.Allocate(bytes + 2 * kGuardBytes));
  HONE_RETURN_IF_ERROR(self.arena_->Fill(0, self.arena_->size(), kGuardByte));
  HONE_ASSIGN_OR_RETURN(self.slice_, self.arena_->Slice(kGuardBytes, bytes));
  return self;
}

absl::Status Guarded::Check(absl::string_view name) const {
  HONE_ASSIGN_OR_RETURN(bool is_whole, Holds(*arena_, *guard_));
  if (!is_whole) return DataLoss("it wrote before ", name);
  HONE_ASSIGN_OR_RETURN(is_whole, Holds(*arena_, *guard_, guard_->size() + slice_->size()));
  return is_whole ? absl::OkStatus() : DataLoss("it wrote past the end of ", name);
}

absl::StatusOr<std::unique_ptr<Buffer>> Clone(Device& device, const Buffer& buffer) {
  HONE_ASSIGN_OR_RETURN(std::unique_ptr<Buffer> copy, device.Allocate(buffer.size()));
  if (buffer.size() > 0) HONE_RETURN_IF_ERROR(copy->CopyFrom(0, buffer, 0, buffer.size()));
  return copy;
}

absl::StatusOr<bool> Holds(const Buffer& buffer, const Buffer& original, int64_t offset) {
  return original.size() == 0 ? true : buffer.Equals(offset, original, 0, original.size());
}

}  // namespace hone::verify
