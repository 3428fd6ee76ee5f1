#include "embed/onnx/attention.h"

#include <bit>

namespace hone::onnx {

Shape Heads::ResultShape() const {
  Shape y = {q.shape[0], q.shape[1], q.shape[2], v.shape[3]};
  if (heads_last) std::swap(y[1], y[2]);
  return y;
}

absl::Status Attend(const Kernel& kernel, Invocation& call, Heads heads, const Tensor& y) {
  std::vector<std::pair<std::string, const Tensor*>> strided;
  for (const auto& [name, x] : {std::pair("q", &heads.q), {"k", &heads.k}, {"v", &heads.v}}) {
    // The kernels need the depth to be the last axis in memory too.
    if (x->strides[3] != 1) {
      const Tensor dense = call.Temporary(x->shape);
      Assign(dense, *x);
      *x = dense;
    }
    strided.emplace_back(name, x);
  }
  if (heads.mask) strided.emplace_back("mask", &*heads.mask);

  Shape key = {std::bit_cast<int64_t>(heads.scale.value_or(NAN)), heads.causal,
               heads.offset.value_or(-1), heads.mask && heads.mask->dtype == DType::kBool};
  std::vector<void*> inputs;
  for (const auto& [name, x] : strided) {
    key.insert(key.end(), x->shape.begin(), x->shape.end());
    key.insert(key.end(), x->strides.begin(), x->strides.end());
    inputs.push_back(x->data);
  }
  if (heads.lengths) inputs.push_back(heads.lengths->data);

  const auto state = [&] {
    ProblemSpec spec = SpecOf("attention");
    for (const auto& [name, x] : strided)
      spec.Set(name + "-shape", x->shape).Set(name + "-strides", x->strides);
    if (heads.mask) spec.Set("mask-dtype", heads.mask->dtype);
    if (heads.lengths) spec.Set("key-lengths-shape", heads.lengths->shape);
    if (heads.scale) spec.Set("scale", *heads.scale);
    if (heads.causal && heads.offset) spec.Set("causal-offset", *heads.offset);
    return spec.Set("causal", heads.causal).Set("heads-last", heads.heads_last);
  };
  return kernel.Run(call, key, state, inputs, y.data);
}

}  // namespace hone::onnx
