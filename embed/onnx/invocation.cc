#include "embed/onnx/invocation.h"

#include <algorithm>
#include <stdexcept>

#include "absl/strings/str_cat.h"

namespace hone::onnx {

Tensor Invocation::In(const Edge* edge) const {
  if (const auto kept = piece_.kept.find(edge); kept != piece_.kept.end()) return kept->second;
  return ViewOf(context_.GetInput(piece_.inputs.at(edge)), edge->dtype.value());
}

Tensor Invocation::InAsDeclared(const Edge* edge) const {
  Tensor x = In(edge);
  if (edge->shape && (x.rank() != edge->rank() || (edge->HasOneElement() && x.size() != 1))) {
    throw std::invalid_argument(absl::StrCat(edge->name, " is ", FormatShape(x.shape),
                                             ", which is not the shape that the model declares"));
  }
  return x;
}

Tensor Invocation::Out(const Edge* edge, Shape shape) {
  const DType dtype = edge ? edge->dtype.value() : DType::kF32;
  const auto place = piece_.outputs.find(edge);
  if (place == piece_.outputs.end()) return Temporary(std::move(shape), dtype);
  void* const data = context_.GetOutput(place->second, shape).GetTensorMutableRawData();
  return {dtype, std::move(shape), data};
}

Tensor Invocation::Temporary(Shape shape, DType dtype) {
  static const auto& host =
      *new Ort::MemoryInfo(Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault));
  if (!arena_) arena_ = context_.GetAllocator(*host);
  void* const data = arena_.Alloc(std::max<int64_t>(ElementCount(shape) * SizeOf(dtype), 1));
  return {dtype, std::move(shape), data, {data, [this](void* held) { arena_.Free(held); }}};
}

void Invocation::Run(int count, absl::FunctionRef<void(int)> work) const {
  const auto step = [](void* function, size_t index) {
    (*static_cast<decltype(work)*>(function))(static_cast<int>(index));
  };
  context_.ParallelFor(step, count, /*num_batch=*/0, &work);
}

}  // namespace hone::onnx
