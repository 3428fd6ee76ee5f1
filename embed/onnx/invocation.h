// One run of one piece, with ONNX Runtime's tensors, memory and threads.

#ifndef HONE_EMBED_ONNX_INVOCATION_H_
#define HONE_EMBED_ONNX_INVOCATION_H_

#include "embed/onnx/piece.h"

namespace hone::onnx {

class Invocation final : public Team {
 public:
  Invocation(const Piece& piece, OrtKernelContext* context) : piece_(piece), context_(context) {}

  const Piece& piece() const { return piece_; }

  Tensor In(const Edge* edge) const;

  // For a piece that relies on the rank that the model declares, or on there being one element.
  // ONNX Runtime checks neither, so this throws.
  Tensor InAsDeclared(const Edge* edge) const;

  // An output that is null, or that nothing reads, is a temporary.
  Tensor Out(const Edge* edge, Shape shape);

  // From the session's arena, and not filled. It must not outlive this object.
  Tensor Temporary(Shape shape, DType dtype = DType::kF32);

  // Calls `work` once with each number below `count`.
  void Run(int count, absl::FunctionRef<void(int)> work) const override;

 private:
  const Piece& piece_;
  const Ort::KernelContext context_;
  Ort::Allocator arena_{nullptr};
};

}  // namespace hone::onnx

#endif  // HONE_EMBED_ONNX_INVOCATION_H_
