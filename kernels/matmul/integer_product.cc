// Checks of every element of a matmul on inputs of -1, 0 and 1, whose sums are exact in any order.
// Neither costs more than a few passes over the operands.

#include <algorithm>
#include <cmath>
#include <cstring>
#include <functional>
#include <mutex>
#include <utility>

#include "base/status.h"
#include "kernels/core/verify/bounds.h"
#include "kernels/core/verify/elements.h"
#include "kernels/matmul/reference.h"

namespace hone::verify {
namespace {

// Arithmetic is modulo 2^32, so nothing rounds and nothing overflows.
using Vector = std::vector<uint32_t>;

uint32_t Wrap(float integer) { return static_cast<uint32_t>(static_cast<int32_t>(integer)); }

struct IntegerProduct {
  std::vector<Bytes> inputs;
  std::function<absl::Status(const Buffer& output)> check;
};

// A view of a matrix that is stored as rows x columns.
struct Matrix {
  Matrix Transposed() const { return {dtype, data, rows, columns, !transposed}; }

  Vector operator*(const Vector& vector) const {
    Vector product(transposed ? columns : rows);
    std::mutex mutex;
    ParallelRanges(rows, columns, [&](int64_t begin, int64_t end) {
      std::vector<float> row(columns);
      Vector part(transposed ? columns : 0);
      for (int64_t i = begin; i < end; ++i) {
        if (transposed && vector[i] == 0) continue;
        Decode(dtype, data + i * columns * SizeOf(dtype), absl::MakeSpan(row));
        if (transposed) {
          for (size_t j = 0; j < row.size(); ++j) part[j] += Wrap(row[j]) * vector[i];
        } else {
          uint32_t sum = 0;
          for (size_t j = 0; j < row.size(); ++j) sum += Wrap(row[j]) * vector[j];
          product[i] = sum;
        }
      }
      const std::lock_guard lock(mutex);
      for (size_t j = 0; j < part.size(); ++j) product[j] += part[j];
    });
    return product;
  }

  Vector Row(int64_t i) const {
    Vector row(transposed ? rows : columns);
    for (size_t j = 0; j < row.size(); ++j) {
      row[j] = Wrap(LoadElement(dtype, data, transposed ? j * columns + i : i * columns + j));
    }
    return row;
  }

  DType dtype;
  const std::byte* data;
  int64_t rows;
  int64_t columns;
  bool transposed;
};

// The operands of one product of the batch: A as m x k and B as k x n.
struct Factors {
  Factors(const Problem& problem, const std::vector<Bytes>& inputs, int64_t batch_index)
      : matmul(MatmulOf(problem)),
        offsets(matmul.OffsetsOf(batch_index)),
        a(View(problem.dtype(), inputs[0], offsets.a, matmul.m, matmul.k, matmul.transpose_a)),
        b(View(problem.dtype(), inputs[1], offsets.b, matmul.k, matmul.n, matmul.transpose_b)),
        bias(matmul.bias == Matmul::Bias::kNone ? nullptr : inputs[2].data()),
        residual(matmul.residual ? View(a.dtype, inputs[*matmul.residual], batch_index, matmul.m,
                                        matmul.n, false)
                                 : std::optional<Matrix>()) {}

  static Matrix View(DType dtype, const Bytes& bytes, int64_t index, int64_t rows, int64_t columns,
                     bool transposed) {
    const std::byte* data = bytes.data() + index * rows * columns * SizeOf(dtype);
    return {dtype, data, transposed ? columns : rows, transposed ? rows : columns, transposed};
  }

  double Bias(int64_t i, int64_t j) const {
    if (!bias) return 0;
    return LoadElement(a.dtype, bias,
                       offsets.bias + i * matmul.bias_row_stride + j * matmul.bias_column_stride);
  }

  const Matmul& matmul;
  Matmul::Offsets offsets;
  Matrix a;
  Matrix b;
  const std::byte* bias;
  std::optional<Matrix> residual;
};

// Sparse enough that a sum of k products has a standard deviation of at most `deviation`.
std::vector<Bytes> DrawSigns(const Problem& problem, double deviation, std::mt19937_64& random) {
  const double density = std::min(0.75, deviation / std::sqrt(MatmulOf(problem).k + 1.0));
  std::vector<Bytes> inputs;
  for (const TensorSpec& input : problem.inputs()) {
    const double share = inputs.size() < 2 ? density : 0.75;
    double owed = 0;  // spaces the non-zero values evenly, so that their share is exact
    double sign = 1;
    inputs.push_back(DrawElements(problem.dtype(), ElementCount(input.shape), random, [&] {
      if ((owed += share) < 1) return 0.0;
      owed -= 1;
      return sign = -sign;
    }));
  }
  return inputs;
}

Vector ProjectProduct(const Factors& factors, const Vector& direction) {
  const Matmul& matmul = factors.matmul;
  Vector projections = factors.a * (factors.b * direction);
  if (factors.residual) {
    std::ranges::transform(projections, *factors.residual * direction, projections.begin(),
                           std::plus());
  }
  if (!factors.bias) return projections;
  uint32_t bias = 0;
  for (int64_t i = 0; i < matmul.m; ++i) {
    if (i == 0 || matmul.bias_row_stride != 0) {
      bias = 0;
      for (int64_t j = 0; j < matmul.n; ++j) bias += Wrap(factors.Bias(i, j)) * direction[j];
    }
    projections[i] += bias;
  }
  return projections;
}

absl::Status CheckProjection(int64_t row, absl::Span<const float> values, const Vector& direction,
                             uint32_t want) {
  uint32_t got = 0;
  for (size_t j = 0; j < values.size(); ++j) {
    const float value = values[j];
    if (!(std::abs(value) <= 0x1p24F) || static_cast<int32_t>(value) != value) {
      return DataLoss("element ", row * values.size() + j, " is ", value, ", not a small integer");
    }
    got += Wrap(value) * direction[j];
  }
  if (got == want) return absl::OkStatus();
  return DataLoss("row ", row, " of the result is wrong");
}

IntegerProduct Projected(const Problem& problem, std::mt19937_64& random) {
  const Matmul& matmul = MatmulOf(problem);
  const DType dtype = problem.dtype();

  // The largest integer up to which the output type has them all lies twelve deviations out.
  const double exact_up_to = dtype == DType::kF32 ? 0x1p24 : dtype == DType::kF16 ? 2048 : 256;
  std::vector<Bytes> inputs = DrawSigns(problem, exact_up_to / 12, random);

  // Odd weights are invertible, so a row with one wrong element cannot pass.
  Vector direction(matmul.n);
  for (uint32_t& weight : direction) weight = static_cast<uint32_t>(random()) | 1;
  Vector want;
  for (int64_t index = 0; index < matmul.batch; ++index) {
    const Vector projections = ProjectProduct(Factors(problem, inputs, index), direction);
    want.insert(want.end(), projections.begin(), projections.end());
  }
  return {std::move(inputs), [dtype, direction, want](const Buffer& output) {
            return CheckRows(output, dtype, want.size(), direction.size(),
                             [&](int64_t row, absl::Span<const float> values) {
                               return CheckProjection(row, values, direction, want[row]);
                             });
          }};
}

// The reference's epilogue on an exact sum, as if it had three terms {sum, c, -c}. The pair stands
// for the terms that cancelled, which a kernel may have scaled and rounded one by one.
Expected Epilogue(const Matmul& three_deep, DType dtype, double sum, double bias, double residual) {
  constexpr double kCancelled = 128;
  return FinishMatmul(three_deep, dtype, sum, std::abs(sum) + 2 * kCancelled, bias, residual);
}

IntegerProduct Repeated(const Problem& problem, std::mt19937_64& random) {
  const Matmul& matmul = MatmulOf(problem);
  const int64_t size = SizeOf(problem.dtype());
  const int64_t period = std::min<int64_t>(matmul.m, 13);

  // Small sums fit every dtype, and keep more results off an activation's flat parts.
  std::vector<Bytes> inputs = DrawSigns(problem, /*deviation=*/12, random);
  RepeatRows(inputs[0], matmul.m, matmul.transpose_a ? size : matmul.k * size, period);
  if (matmul.bias != Matmul::Bias::kNone) {
    RepeatRows(inputs[2], matmul.m, matmul.bias_row_stride * size, period);
  }
  if (matmul.residual) RepeatRows(inputs[*matmul.residual], matmul.m, matmul.n * size, period);

  Bounds bounds(problem.dtype(), {matmul.batch, matmul.m, matmul.n, period});
  const Matmul three_deep = {
      .k = 3, .alpha = matmul.alpha, .beta = matmul.beta, .activation = matmul.activation};
  int64_t next = 0;
  for (int64_t index = 0; index < matmul.batch; ++index) {
    const Factors factors(problem, inputs, index);
    for (int64_t row = 0; row < period; ++row) {
      const Vector sums = factors.b.Transposed() * factors.a.Row(row);
      const Vector residual = factors.residual ? factors.residual->Row(row) : Vector(matmul.n);
      for (int64_t j = 0; j < matmul.n; ++j) {
        bounds.Set(next++, Epilogue(three_deep, problem.dtype(), static_cast<int32_t>(sums[j]),
                                    factors.Bias(row, j), static_cast<int32_t>(residual[j])));
      }
    }
  }
  return {std::move(inputs), std::bind_front(&Bounds::Check, std::move(bounds))};
}

}  // namespace

void RepeatRows(Bytes& tensor, int64_t rows, int64_t row_bytes, int64_t period) {
  if (row_bytes == 0) return;
  for (size_t group = 0; group < tensor.size(); group += rows * row_bytes) {
    for (int64_t row = period; row < rows; row += period) {
      std::memcpy(&tensor[group + row * row_bytes], &tensor[group],
                  std::min(period, rows - row) * row_bytes);
    }
  }
}

// Where the result is an integer too, each of its rows is projected on a random vector. An
// activation or a scale rules that out: then the rows of A repeat, and each element has bounds.
absl::StatusOr<Case> IntegerProductCase(const Problem& problem, Device& device,
                                        std::mt19937_64& random) {
  const Matmul& matmul = MatmulOf(problem);
  const bool integral = matmul.activation.kind == Activation::kIdentity && matmul.alpha == 1 &&
                        (matmul.bias == Matmul::Bias::kNone || matmul.beta == 1);
  IntegerProduct product = integral ? Projected(problem, random) : Repeated(problem, random);
  Case test = {.name = "small integers", .exact = true, .checks = {std::move(product.check)}};
  HONE_RETURN_IF_ERROR(test.Upload(product.inputs, device));
  return test;
}

}  // namespace hone::verify
