#include "kernels/core/problem.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"

namespace hone {
namespace {

ProblemKey KeyOf(DType dtype, const Softmax& softmax) {
  return {absl::StrCat("softmax ", NameOf(dtype), softmax.log ? " log" : "",
                       softmax.inner > 1 ? " strided" : ""),
          {softmax.outer, softmax.width, softmax.inner}};
}

ProblemKey KeyOf(DType dtype, const Matmul& matmul) {
  constexpr absl::string_view kBiasWords[] = {"bias=none", "bias=scalar", "bias=column", "bias=row",
                                              "bias=full"};
  const std::pair<bool, absl::string_view> words[] = {
      {matmul.transpose_a, "transpose-a"},
      {matmul.transpose_b, "transpose-b"},
      {matmul.a_matrices < matmul.batch, "broadcast-a"},
      {matmul.b_matrices < matmul.batch, "broadcast-b"},
      {matmul.bias != Matmul::Bias::kNone, kBiasWords[static_cast<int>(matmul.bias)]},
      {matmul.activation.kind != Activation::kIdentity, matmul.activation.name()},
      {matmul.tf32, "tf32"},
      {matmul.constant_b, "constant-b"},
  };
  ProblemKey key{absl::StrCat("matmul ", NameOf(dtype)),
                 {matmul.batch, matmul.m, matmul.n, matmul.k}};
  for (const auto& [applies, word] : words) {
    if (applies) absl::StrAppend(&key.kind, " ", word);
  }
  return key;
}

}  // namespace

std::string ProblemKey::ToString() const { return absl::StrCat(kind, " ", FormatShape(sizes)); }

absl::StatusOr<Problem> Problem::Create(ProblemSpec spec) {
  Problem problem;
  const auto add_input = [&](const char* name, const Shape& shape) {
    problem.inputs_.push_back({name, shape, ElementCount(shape) * SizeOf(spec.dtype)});
  };
  if (const auto* softmax = std::get_if<SoftmaxSpec>(&spec.op)) {
    HONE_ASSIGN_OR_RETURN(problem.form_, Softmax::From(spec.dtype, *softmax));
    add_input("X", softmax->shape);
  } else {
    const auto& matmul = std::get<MatmulSpec>(spec.op);
    HONE_ASSIGN_OR_RETURN(problem.form_, Matmul::From(spec.dtype, matmul));
    add_input("A", matmul.a_shape);
    add_input("B", matmul.b_shape);
    if (matmul.bias_shape) add_input("bias", *matmul.bias_shape);
  }
  problem.key_ = std::visit([&](const auto& op) { return KeyOf(spec.dtype, op); }, problem.form_);
  problem.spec_ = std::move(spec);
  return problem;
}

const Shape& Problem::output_shape() const {
  return matmul() ? matmul()->output_shape : inputs_[0].shape;
}

std::optional<Quantization> Problem::output_quantization() const {
  if (IsFloat(dtype())) return std::nullopt;
  return softmax()->output;
}

int64_t Problem::bytes_moved() const {
  int64_t bytes = output_bytes();
  for (const Input& input : inputs_) bytes += input.bytes;
  return bytes;
}

double Problem::flops() const {
  return matmul() ? 2.0 * ElementCount(output_shape()) * matmul()->k : 0;
}

}  // namespace hone
