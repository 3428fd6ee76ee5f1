// Softmax and LogSoftmax.

#include "base/status.h"
#include "embed/onnx/kernel.h"

namespace hone::onnx {
namespace {

class Softmax final : public Piece {
 public:
  explicit Softmax(const Node& node)
      : node_(node), axis_(node.Get<int64_t>("axis", node.version < 13 ? 1 : -1)) {
    nodes = {&node};
    details =
        absl::StrCat("axis ", axis_, " of ", FormatShape(node.In(0)->shape.value_or(Shape())));
  }

  absl::Status Run(Invocation& call) const override {
    const Tensor x = call.In(node_.In(0));
    if (axis_ < -x.rank() || axis_ >= x.rank())
      return InvalidArgument("the axis is ", axis_, ", and the input has rank ", x.rank());
    const int64_t axis = (axis_ + x.rank()) % x.rank();
    Shape sizes = {1, 1, 1};
    // Before opset 13, the sum is over every axis from this one on.
    for (int64_t i = 0; i < x.rank(); ++i)
      sizes[i < axis ? 0 : i == axis || node_.version < 13 ? 1 : 2] *= x.shape[i];
    if (sizes[2] == 1) sizes.pop_back();
    const auto state = [&] {
      return SpecOf("softmax")
          .Set("shape", sizes)
          .Set("axis", int64_t{sizes.size() == 2 ? -1 : 1})
          .Set("log", node_.op == "LogSoftmax");
    };
    return kernel_.Run(call, sizes, state, {x.data}, call.Out(node_.Out(), x.shape).data);
  }

 private:
  const Node& node_;
  const int64_t axis_;
  Kernel kernel_;
};

}  // namespace

std::unique_ptr<Piece> FindSoftmax(const Node& node, const Claimed& /*claimed*/) {
  if (node.op != "Softmax" && node.op != "LogSoftmax") return nullptr;
  return node.In(0)->dtype == DType::kF32 ? std::make_unique<Softmax>(node) : nullptr;
}

}  // namespace hone::onnx
