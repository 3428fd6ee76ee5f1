#include "base/status.h"
#include "embed/states.h"

namespace hone::engine {
namespace {

absl::Status CheckMemory(hone::DType dtype, const Shape& shape, ConstMemory memory) {
  if (memory.data == nullptr && memory.bytes > 0) {
    return InvalidArgument("the tensor's memory is a null pointer");
  }
  return CheckByteCount("the tensor", {dtype, shape}, memory.bytes);
}

}  // namespace

const std::string& Tensor::device() const { return state_->data->device(); }
DType Tensor::dtype() const { return Counterpart<DType>(state_->data->dtype()); }
const Shape& Tensor::shape() const { return state_->shape; }
size_t Tensor::bytes() const { return ElementCount(shape()) * SizeOf(state_->data->dtype()); }

absl::StatusOr<Tensor> Tensor::Reshaped(Shape shape) const {
  HONE_RETURN_IF_ERROR(CheckShape("the new shape", shape));
  if (ElementCount(shape) != ElementCount(state_->shape)) {
    return InvalidArgument("a tensor of ", FormatShape(state_->shape), " cannot be reshaped to ",
                           FormatShape(shape));
  }
  return Tensor(std::make_shared<State>(State{state_->engine, state_->data, std::move(shape)}));
}

absl::Status Tensor::Download(Memory to) const {
  HONE_RETURN_IF_ERROR(CheckMemory(state_->data->dtype(), shape(), {to.data, to.bytes}));
  return state_->data->buffer().Read(0, {static_cast<std::byte*>(to.data), to.bytes});
}

Tensor Engine::State::Wrap(std::shared_ptr<const ResidentTensor> data) const {
  return Tensor(std::make_shared<Tensor::State>(Tensor::State{engine, data, data->shape()}));
}

absl::StatusOr<Tensor> Engine::Upload(ConstMemory data, DType dtype, Shape shape,
                                      const std::string& device) const {
  const auto inner = Counterpart<hone::DType>(dtype);
  HONE_RETURN_IF_ERROR(CheckShape("the tensor", shape));
  HONE_RETURN_IF_ERROR(CheckMemory(inner, shape, data));
  HONE_ASSIGN_OR_RETURN(std::shared_ptr<ResidentTensor> tensor,
                        state_->engine->memory().NewTensor(device, inner, std::move(shape)));
  HONE_RETURN_IF_ERROR(
      tensor->buffer().Write(0, {static_cast<const std::byte*>(data.data), data.bytes}));
  return state_->Wrap(std::move(tensor));
}

}  // namespace hone::engine
