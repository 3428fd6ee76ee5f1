// A buffer that shows whether a kernel has written just outside it.

#ifndef HONE_KERNELS_CORE_VERIFY_GUARDED_H_
#define HONE_KERNELS_CORE_VERIFY_GUARDED_H_

#include <memory>

#include "absl/status/statusor.h"
#include "kernels/core/device.h"

namespace hone::verify {

class Guarded {
 public:
  // Uninitialised.
  static absl::StatusOr<Guarded> Create(Device& device, int64_t bytes);

  Buffer& buffer() const { return *slice_; }

  // DATA_LOSS says that "it" wrote before or past `name`.
  absl::Status Check(absl::string_view name) const;

 private:
  std::unique_ptr<Buffer> guard_;  // what must still lie on each side
  std::unique_ptr<Buffer> arena_;  // guard, buffer, guard
  std::unique_ptr<Buffer> slice_;
};

// A copy on the same device.
absl::StatusOr<std::unique_ptr<Buffer>> Clone(Device& device, const Buffer& buffer);

// Whether `buffer` holds all of `original`, from `offset` on.
absl::StatusOr<bool> Holds(const Buffer& buffer, const Buffer& original, int64_t offset = 0);

}  // namespace hone::verify

#endif  // HONE_KERNELS_CORE_VERIFY_GUARDED_H_
