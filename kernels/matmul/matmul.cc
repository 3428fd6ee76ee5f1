#include "kernels/matmul/matmul.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "base/status.h"
#include "kernels/core/number.h"

namespace hone {
namespace {

template <typename... Parts>
absl::Status MatmulError(const Parts&... parts) {
  return InvalidArgument("matmul: ", parts...);
}

// An operand as a batch of matrices, after its transpose.
struct Matrices {
  const Shape& stored;
  bool transposed = false;
  Shape batch;
  int64_t free_size = 1;  // m or n
  int64_t inner_size = 1;
  bool is_vector = false;
};

absl::StatusOr<Matrices> AsMatrices(absl::string_view name, const Shape& shape, bool transposed,
                                    bool inner_is_last) {
  if (shape.empty()) return MatmulError(name, " is a scalar, but it needs at least one dimension");
  if (shape.size() == 1) {
    if (transposed) {
      return MatmulError(name, " is a vector of ", shape[0], ", which has no transpose");
    }
    return Matrices{.stored = shape, .inner_size = shape[0], .is_vector = true};
  }
  Matrices matrices{
      shape, transposed, {shape.begin(), shape.end() - 2}, shape.end()[-2], shape.back()};
  if (inner_is_last == transposed) std::swap(matrices.free_size, matrices.inner_size);
  return matrices;
}

absl::Status InnerSizeError(const Matrices& a, const Matrices& b) {
  const auto hint = [](bool given, absl::string_view flag) {
    return absl::StrCat(given ? " Did you mean to leave out " : " Did you mean ", flag, "?");
  };
  std::string way_out;
  if (!b.is_vector && b.free_size == a.inner_size) {
    way_out = hint(b.transposed, "--transpose-b");
  } else if (!a.is_vector && a.free_size == b.inner_size) {
    way_out = hint(a.transposed, "--transpose-a");
  }
  return MatmulError("A is ", FormatShape(a.stored), " and B is ", FormatShape(b.stored),
                     ", so their inner sizes differ (", a.inner_size, " and ", b.inner_size, ").",
                     way_out);
}

// Lines the shapes up at their ends. A pair that differs with no 1 is left for BroadcastStrides.
Shape BroadcastShape(Shape x, Shape y) {
  if (x.size() < y.size()) std::swap(x, y);
  std::transform(y.rbegin(), y.rend(), x.rbegin(), x.rbegin(),
                 [](int64_t from_y, int64_t from_x) { return from_x == 1 ? from_y : from_x; });
  return x;
}

// The steps of a dense `shape` along each dimension of `target`, if it broadcasts to that.
std::optional<Shape> BroadcastStrides(const Shape& shape, const Shape& target) {
  if (shape.size() > target.size()) return std::nullopt;
  Shape strides(target.size(), 0);
  int64_t step = 1;
  for (int64_t i = 1; i <= std::ssize(shape); ++i) {
    const int64_t size = shape.end()[-i];
    if (size == 1) continue;
    if (size != target.end()[-i]) return std::nullopt;
    strides.end()[-i] = step;
    step *= size;
  }
  return strides;
}

// Drops dimensions of one, and joins neighbours that every operand walks as one.
void AppendBatchDim(const Matmul::BatchDim& dim, std::vector<Matmul::BatchDim>& dims) {
  if (dim.size == 1) return;
  if (!dims.empty()) {
    Matmul::BatchDim& outer = dims.back();
    if (outer.stride.a == dim.stride.a * dim.size && outer.stride.b == dim.stride.b * dim.size &&
        outer.stride.bias == dim.stride.bias * dim.size) {
      outer = {outer.size * dim.size, dim.stride};
      return;
    }
  }
  dims.push_back(dim);
}

// Products that share B, and whose rows of A and of the bias follow on, are one taller product.
void FoldBatchIntoRows(Matmul& matmul) {
  if (matmul.batch_dims.empty() || matmul.transpose_a) return;
  const Matmul::BatchDim last = matmul.batch_dims.back();
  const int64_t row_stride = matmul.m == 1 ? last.stride.bias : matmul.bias_row_stride;
  if (last.stride.b != 0 || last.stride.bias != row_stride * matmul.m) return;
  matmul.batch_dims.pop_back();
  for (Matmul::BatchDim& dim : matmul.batch_dims) dim.stride.a /= last.size;
  matmul.m *= last.size;
  matmul.a_matrices /= last.size;
  matmul.bias_row_stride = row_stride;
}

Matmul::Bias BiasKind(const Matmul& matmul) {
  using enum Matmul::Bias;
  if (matmul.bias_row_stride != 0) return matmul.bias_column_stride != 0 ? kFull : kPerRow;
  return matmul.bias_column_stride != 0 ? kPerColumn : kScalar;
}

absl::Status CheckOptions(const ProblemSpec& spec, const TensorSpec& a) {
  if (spec.Get<bool>("tf32") && a.dtype != DType::kF32) {
    return MatmulError("--tf32 is for f32, but the dtype is ", NameOf(a.dtype));
  }
  if (spec.Get<bool>("input-3d") && a.shape.size() < 3) {
    return MatmulError("--input-3d needs an A of rank 3 or more, but A is ", FormatShape(a.shape));
  }
  HONE_RETURN_IF_ERROR(CheckFinite("matmul: --alpha", spec.Get<double>("alpha")));
  return CheckFinite("matmul: --beta", spec.Get<double>("beta"));
}

absl::StatusOr<Shape> SplitRows(Shape product, bool has_vector, int64_t depth) {
  if (has_vector) return MatmulError("--output-depth needs matrices, but an operand is a vector");
  const int64_t rows = product.end()[-2];
  if (depth < 1 || rows % depth != 0) {
    return MatmulError("--output-depth is ", depth, ", which does not divide the result's ", rows,
                       " rows");
  }
  product.end()[-2] = rows / depth;
  product.insert(product.end() - 2, depth);
  HONE_RETURN_IF_ERROR(CheckShape("matmul: the result of --output-depth", product));
  return product;
}

}  // namespace

absl::StatusOr<Matmul> Matmul::From(const ProblemSpec& spec, absl::Span<const TensorSpec> inputs) {
  const auto activation =
      Activation::Parse(absl::AsciiStrToLower(spec.Get<std::string>("activation")));
  if (!activation.ok())
    return Blame("activation", absl::StrCat("activation: ", activation.status().message()));
  HONE_RETURN_IF_ERROR(CheckOptions(spec, inputs[0]));
  HONE_ASSIGN_OR_RETURN(Matrices a,
                        AsMatrices("A", inputs[0].shape, spec.Get<bool>("transpose-a"), true));
  HONE_ASSIGN_OR_RETURN(Matrices b,
                        AsMatrices("B", inputs[1].shape, spec.Get<bool>("transpose-b"), false));
  if (a.inner_size != b.inner_size) return InnerSizeError(a, b);

  // The merged dimension of a 3-D input is one more batch dimension, which B does not have.
  const bool input_3d = spec.Get<bool>("input-3d");
  const int64_t planes = input_3d ? a.batch.back() : 1;
  if (input_3d) a.batch.pop_back();
  const Shape batch = BroadcastShape(a.batch, b.batch);
  const std::optional<Shape> a_strides = BroadcastStrides(a.batch, batch);
  const std::optional<Shape> b_strides = BroadcastStrides(b.batch, batch);
  if (!a_strides || !b_strides) {
    return MatmulError("A is ", FormatShape(a.stored), " and B is ", FormatShape(b.stored),
                       ", and their batches ", FormatShape(a.batch), " and ", FormatShape(b.batch),
                       " do not broadcast");
  }

  Shape product = batch;
  if (!a.is_vector) product.push_back(planes * a.free_size);
  if (!b.is_vector) product.push_back(b.free_size);
  HONE_RETURN_IF_ERROR(CheckShape("matmul: the result", product));

  const bool has_bias = spec.IsSet("bias-shape");
  const Shape bias_shape = has_bias ? inputs[2].shape : Shape{};
  std::optional<Shape> bias_strides = BroadcastStrides(bias_shape, product);
  if (!bias_strides) {
    return MatmulError("the bias is ", FormatShape(bias_shape),
                       ", which does not broadcast to the product's ", FormatShape(product));
  }
  const bool reads_bias = has_bias && spec.Get<double>("beta") != 0;
  if (!reads_bias || ElementCount(product) == 0) std::ranges::fill(*bias_strides, 0);
  const int64_t bias_row_stride = a.is_vector ? 0 : (*bias_strides)[batch.size()];

  Matmul matmul{.m = a.free_size,
                .n = b.free_size,
                .k = a.inner_size,
                // A single row or column is stored the same way round either way.
                .transpose_a = a.transposed && a.free_size > 1 && a.inner_size > 1,
                .transpose_b = b.transposed && b.free_size > 1 && b.inner_size > 1,
                .a_matrices = ElementCount(a.batch) * planes,
                .b_matrices = ElementCount(b.batch),
                .bias_row_stride = a.free_size > 1 ? bias_row_stride : 0,
                .bias_column_stride = b.is_vector ? 0 : bias_strides->back(),
                .alpha = spec.Get<double>("alpha"),
                .beta = spec.Get<double>("beta"),
                .activation = *activation,
                .tf32 = spec.Get<bool>("tf32"),
                .constant_b = inputs[1].constant,
                .output_shape = product,
                .real = IsFloat(inputs[0].dtype) ? inputs[0].dtype : DType::kF32};
  if (ElementCount(product) == 0) {
    matmul.batch = 0;
  } else {
    for (size_t i = 0; i < batch.size(); ++i) {
      AppendBatchDim({batch[i], {(*a_strides)[i] * planes, (*b_strides)[i], (*bias_strides)[i]}},
                     matmul.batch_dims);
    }
    AppendBatchDim({planes, {1, 0, bias_row_stride * a.free_size}}, matmul.batch_dims);
    FoldBatchIntoRows(matmul);
    for (const BatchDim& dim : matmul.batch_dims) matmul.batch *= dim.size;
  }
  if (reads_bias) matmul.bias = BiasKind(matmul);
  if (const auto* depth = spec.Find<int64_t>("output-depth")) {
    HONE_ASSIGN_OR_RETURN(matmul.output_shape,
                          SplitRows(product, a.is_vector || b.is_vector, *depth));
  }
  if (const auto* residual = spec.Find<Shape>("residual-shape")) {
    if (*residual != matmul.output_shape) {
      return MatmulError("the residual is ", FormatShape(*residual), ", but the result is ",
                         FormatShape(matmul.output_shape));
    }
    matmul.residual = has_bias ? 3 : 2;
  }
  return matmul;
}

Matmul::Offsets Matmul::OffsetsOf(int64_t batch_index) const {
  Offsets offsets;
  for (auto dim = batch_dims.rbegin(); dim != batch_dims.rend(); ++dim) {
    // Beside a tiny product a division takes long, and the outermost dimension needs none.
    const int64_t outer = batch_index < dim->size ? 0 : batch_index / dim->size;
    const int64_t index = batch_index - outer * dim->size;
    batch_index = outer;
    offsets.a += index * dim->stride.a;
    offsets.b += index * dim->stride.b;
    offsets.bias += index * dim->stride.bias;
  }
  return offsets;
}

}  // namespace hone
