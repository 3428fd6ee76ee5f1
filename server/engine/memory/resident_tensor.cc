#include "server/engine/memory/resident_tensor.h"

#include <algorithm>
#include <atomic>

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

ResidentTensor::ResidentTensor(DeviceMemory& memory)
    : serial_([] {
        static std::atomic<uint64_t> made = 0;
        return ++made;
      }()),
      memory_(memory) {}

ResidentTensor::~ResidentTensor() {
  if (buffer_) memory_.ForgetPacked(*buffer_);
}

absl::StatusOr<std::shared_ptr<const Buffer>> ResidentTensor::PackedFor(
    Plan& plan, const Plan::Preparation& preparation, const Operands& operands) const {
  const std::lock_guard lock(packing_);
  return memory_.Packed(*buffer_, preparation, [&] { return plan.Prepare(operands); });
}

absl::Status ResidentTensor::CheckValuesOnce(const TensorSpec& input) const {
  if (input.values_rule.empty()) return absl::OkStatus();
  const std::lock_guard lock(packing_);
  if (checked_ == input.values) return absl::OkStatus();
  Bytes bytes(buffer_->size());
  HONE_RETURN_IF_ERROR(buffer_->Read(0, absl::MakeSpan(bytes)));
  HONE_RETURN_IF_ERROR(CheckValues(input, bytes));
  checked_ = input.values;
  return absl::OkStatus();
}

absl::Status CheckValues(const TensorSpec& input, absl::Span<const std::byte> bytes) {
  if (input.values_rule.empty()) return absl::OkStatus();
  const auto least = static_cast<int>(input.values->first);
  const auto most = static_cast<int>(input.values->second);
  uint8_t highest = 0;  // above the least, modulo 256
  for (const std::byte byte : bytes)
    highest = std::max<uint8_t>(highest, static_cast<int>(byte) - least);
  if (highest <= most - least) return absl::OkStatus();
  const auto wrong = static_cast<uint8_t>(highest + least);
  return InvalidArgument(input.name, " holds ", LoadElement(input.dtype, &wrong, 0), ", but ",
                         input.values_rule, " allows only ", least, " to ", most);
}

}  // namespace hone
