// A tensor that stays on a device.

#ifndef HONE_SERVER_ENGINE_MEMORY_RESIDENT_TENSOR_H_
#define HONE_SERVER_ENGINE_MEMORY_RESIDENT_TENSOR_H_

#include <memory>
#include <mutex>
#include <string>

#include "absl/status/statusor.h"
#include "kernels/core/plan.h"
#include "kernels/core/shape.h"
#include "kernels/core/tensor_spec.h"
#include "server/engine/memory/device_memory.h"

namespace hone {

// Its maker writes every byte, and from then on it is const and safe from any thread. It counts
// against its device's quota for as long as it lives, and must not outlive its engine.
class ResidentTensor {
 public:
  // `shape` has passed CheckShape.
  static absl::StatusOr<std::shared_ptr<ResidentTensor>> Create(DeviceMemory& memory,
                                                                std::string device, DType dtype,
                                                                Shape shape);
  ~ResidentTensor();

  const std::string& device() const { return device_; }  // its id
  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }

  Buffer& buffer() { return *buffer_; }
  const Buffer& buffer() const { return *buffer_; }

  // No other tensor of this process has had the same.
  uint64_t serial() const { return serial_; }

  // As CheckValues, but the bytes are read only until they have passed.
  absl::Status CheckValuesOnce(const TensorSpec& input) const;

  // What plan.Prepare(operands) makes of this tensor, made once for each layout. Null if there is
  // no room for it, and then the plan packs on every call.
  absl::StatusOr<std::shared_ptr<const Buffer>> PackedFor(Plan& plan,
                                                          const Plan::Preparation& preparation,
                                                          const Operands& operands) const;

 private:
  explicit ResidentTensor(DeviceMemory& memory);

  const uint64_t serial_;
  DeviceMemory& memory_;
  std::string device_;
  DType dtype_ = DType::kF32;
  Shape shape_;
  DeviceMemory::Charge charge_;
  std::shared_ptr<Buffer> buffer_;
  mutable std::mutex packing_;
  mutable std::optional<std::pair<double, double>> checked_;  // under packing_
};

// INVALID_ARGUMENT if `bytes` break the input's TensorSpec::values_rule.
absl::Status CheckValues(const TensorSpec& input, absl::Span<const std::byte> bytes);

}  // namespace hone

#endif  // HONE_SERVER_ENGINE_MEMORY_RESIDENT_TENSOR_H_
