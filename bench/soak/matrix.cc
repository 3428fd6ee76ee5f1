#include "bench/soak/matrix.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "absl/types/span.h"
#include "base/status.h"

namespace hone::soak {

Matrix Matrix::Random(int64_t rows, int64_t columns, std::mt19937_64& random) {
  Matrix matrix = {rows, columns, std::vector<double>(rows * columns)};
  for (double& value : matrix.values) value = static_cast<int>(random() % 9) - 4;
  return matrix;
}

v1::Tensor Matrix::Header() const {
  v1::Tensor tensor;
  tensor.set_dtype(v1::DTYPE_F32);
  tensor.add_shape(rows);
  tensor.add_shape(columns);
  return tensor;
}

v1::Tensor Matrix::Inline() const {
  const std::vector<float> floats(values.begin(), values.end());
  v1::Tensor tensor = Header();
  tensor.set_data(floats.data(), bytes());
  return tensor;
}

absl::Status Matrix::Matches(absl::string_view data, double relative, double absolute) const {
  if (std::ssize(data) != bytes()) return Internal("got ", data.size(), " bytes, not ", bytes());
  for (size_t i = 0; i < values.size(); ++i) {
    float got;
    std::memcpy(&got, &data[i * sizeof got], sizeof got);
    if (std::abs(got - values[i]) <= absolute + relative * std::abs(values[i])) continue;
    return Internal("element ", i, " of ", rows, "x", columns, " is ", got, ", not ", values[i]);
  }
  return absl::OkStatus();
}

Matrix Product(const Matrix& a, const Matrix& b) {
  Matrix c = {a.rows, b.columns, std::vector<double>(a.rows * b.columns)};
  for (int64_t m = 0; m < a.rows; ++m) {
    for (int64_t k = 0; k < a.columns; ++k) {
      const double factor = a.values[m * a.columns + k];
      for (int64_t n = 0; n < b.columns; ++n) {
        c.values[m * c.columns + n] += factor * b.values[k * b.columns + n];
      }
    }
  }
  return c;
}

Matrix SoftmaxOfRows(Matrix x, double beta) {
  for (int64_t r = 0; r < x.rows; ++r) {
    const absl::Span<double> row(&x.values[r * x.columns], x.columns);
    const double largest = *std::ranges::max_element(row);
    double sum = 0;
    for (double& value : row) sum += value = std::exp(beta * (value - largest));
    for (double& value : row) value /= sum;
  }
  return x;
}

}  // namespace hone::soak
