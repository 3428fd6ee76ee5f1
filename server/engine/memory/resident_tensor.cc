#include "server/engine/memory/resident_tensor.h"

#include "base/status.h"

namespace hone {

absl::StatusOr<std::shared_ptr<ResidentTensor>> ResidentTensor::Create(DeviceMemory& memory,
                                                                       std::string device,
                                                                       DType dtype, Shape shape) {
  const int64_t bytes = ElementCount(shape) * SizeOf(dtype);
  std::shared_ptr<ResidentTensor> tensor(new ResidentTensor(memory));
  HONE_ASSIGN_OR_RETURN(tensor->charge_, memory.Take(bytes));
  HONE_ASSIGN_OR_RETURN(tensor->buffer_, memory.Allocate(bytes));
  tensor->device_ = std::move(device);
  tensor->dtype_ = dtype;
  tensor->shape_ = std::move(shape);
  return tensor;
}

ResidentTensor::~ResidentTensor() {
  if (buffer_) memory_.ForgetPacked(*buffer_);
}

absl::StatusOr<std::shared_ptr<const Buffer>> ResidentTensor::PackedFor(
    Plan& plan, const Plan::Preparation& preparation, const Operands& operands) const {
  const std::lock_guard lock(packing_);
  return memory_.Packed(*buffer_, preparation, [&] { return plan.Prepare(operands); });
}

}  // namespace hone
