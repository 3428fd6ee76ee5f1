// Buffers that show an access outside their bounds.

#ifndef HONE_TESTS_KERNELS_GUARDED_BUFFER_H_
#define HONE_TESTS_KERNELS_GUARDED_BUFFER_H_

#include <memory>

#include "kernels/core/device.h"

namespace hone::testing {

// On `cpu`, the end of the data that touches an unmapped page. The other end, and both on other
// devices, border on bytes that read as NaN and must not change.
enum class Guard { kBefore, kAfter };

class GuardedBuffer {
 public:
  virtual ~GuardedBuffer() = default;
  virtual Buffer& buffer() = 0;
  virtual absl::Status CheckGuards() const = 0;
};

absl::StatusOr<std::unique_ptr<GuardedBuffer>> MakeGuardedBuffer(Device& device,
                                                                 const Bytes& content, Guard guard);

}  // namespace hone::testing

#endif  // HONE_TESTS_KERNELS_GUARDED_BUFFER_H_
