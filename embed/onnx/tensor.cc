#include "embed/onnx/tensor.h"

#include <algorithm>
#include <new>

#include "base/status.h"

namespace hone::onnx {

Tensor::Tensor(DType dtype, Shape shape, const void* data, std::shared_ptr<void> owner)
    : dtype(dtype),
      shape(std::move(shape)),
      strides(rank(), 1),
      data(const_cast<void*>(data)),
      owner(std::move(owner)) {
  for (int64_t i = rank() - 1; i > 0; --i) strides[i - 1] = strides[i] * this->shape[i];
}

Tensor Tensor::Allocate(DType dtype, Shape shape) {
  constexpr std::align_val_t kLine{64};
  void* const data = operator new(ElementCount(shape) * SizeOf(dtype), kLine);
  return {dtype, std::move(shape), data, {data, [](void* held) { operator delete(held, kLine); }}};
}

Tensor Tensor::Copy() const {
  Tensor copy = Allocate(dtype, shape);
  std::copy_n(as<std::byte>(), size() * SizeOf(dtype), copy.as<std::byte>());
  return copy;
}

Tensor Tensor::Permuted(absl::Span<const int64_t> axes) const {
  Tensor view = *this;
  for (size_t i = 0; i < axes.size(); ++i) {
    view.shape[i] = shape[axes[i]];
    view.strides[i] = strides[axes[i]];
  }
  return view;
}

Tensor Tensor::Slice(int axis, int64_t begin, int64_t count) const {
  Tensor view = *this;
  view.shape[axis] = count;
  view.data = as<std::byte>() + begin * strides[axis] * SizeOf(dtype);
  return view;
}

Tensor Tensor::BroadcastTo(const Shape& to) const {
  Tensor view = *this;
  view.shape = to;
  view.strides.assign(to.size(), 0);
  for (int64_t i = 1; i <= rank(); ++i) {
    if (shape.end()[-i] == to.end()[-i]) view.strides.end()[-i] = strides.end()[-i];
  }
  return view;
}

absl::StatusOr<Shape> Broadcast(const Shape& x, const Shape& y) {
  if (x.size() < y.size()) return Broadcast(y, x);
  Shape both = x;
  for (int64_t i = 1; i <= std::ssize(y); ++i) {
    int64_t& size = both.end()[-i];
    if (size == 1) size = y.end()[-i];
    if (y.end()[-i] != 1 && y.end()[-i] != size)
      return InvalidArgument(FormatShape(x), " and ", FormatShape(y), " do not broadcast");
  }
  return both;
}

}  // namespace hone::onnx
