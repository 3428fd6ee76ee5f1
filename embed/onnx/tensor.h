// Views of the host's memory, and the little work on elements that lies between hone's kernels.

#ifndef HONE_EMBED_ONNX_TENSOR_H_
#define HONE_EMBED_ONNX_TENSOR_H_

#include <cstddef>
#include <cstdint>
#include <memory>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "kernels/core/dtype.h"
#include "kernels/core/shape.h"

namespace hone::onnx {

struct Tensor {
  // Dense and row-major.
  Tensor(DType dtype, Shape shape, const void* data, std::shared_ptr<void> owner = nullptr);

  // On the heap, at a multiple of 64, and not filled.
  static Tensor Allocate(DType dtype, Shape shape);

  // These two are for a dense tensor.
  Tensor Copy() const;
  Tensor Reshaped(Shape to) const { return {dtype, std::move(to), data, owner}; }

  Tensor Permuted(absl::Span<const int64_t> axes) const;
  Tensor Slice(int axis, int64_t begin, int64_t count) const;
  Tensor BroadcastTo(const Shape& to) const;  // it must broadcast to that

  int64_t rank() const { return std::ssize(shape); }
  int64_t size() const { return ElementCount(shape); }

  template <typename T>
  T* as() const {
    return static_cast<T*>(data);
  }

  DType dtype;
  Shape shape;
  Shape strides;  // in elements
  void* data;
  std::shared_ptr<void> owner;  // null if the memory is another's
};

// What both broadcast to, by NumPy's rule.
absl::StatusOr<Shape> Broadcast(const Shape& x, const Shape& y);

// Calls visit(float& x, From y) for each element x of `to`. `from` broadcasts to its shape.
template <typename From>
void Zip(const Tensor& to, const Tensor& from, auto visit) {
  if (to.rank() == 0) return visit(*to.as<float>(), *from.as<From>());
  const Shape steps = from.BroadcastTo(to.shape).strides;
  const auto walk = [&](auto& self, int axis, float* x, const From* y) -> void {
    const int64_t size = to.shape[axis], x_step = to.strides[axis], y_step = steps[axis];
    if (axis + 1 < to.rank()) {
      for (int64_t i = 0; i < size; ++i) self(self, axis + 1, x + i * x_step, y + i * y_step);
    } else {
      for (int64_t i = 0; i < size; ++i) visit(x[i * x_step], y[i * y_step]);
    }
  };
  walk(walk, 0, to.as<float>(), from.as<From>());
}

inline void Assign(const Tensor& to, const Tensor& from) {
  Zip<float>(to, from, [](float& x, float y) { x = y; });
}
inline void Accumulate(const Tensor& to, const Tensor& from) {
  Zip<float>(to, from, [](float& x, float y) { x += y; });
}
inline void Fill(const Tensor& to, float value) { Assign(to, {DType::kF32, {}, &value}); }

}  // namespace hone::onnx

#endif  // HONE_EMBED_ONNX_TENSOR_H_
