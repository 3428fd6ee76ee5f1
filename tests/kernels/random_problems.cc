#include <cmath>
#include <utility>

#include "tests/kernels/harness.h"

namespace hone::testing {
namespace {

bool OneIn(int n, std::mt19937_64& random) { return random() % n == 0; }

template <typename T>
T Pick(std::initializer_list<T> values, std::mt19937_64& random) {
  return values.begin()[random() % values.size()];
}

// Small sizes as likely as large ones, and multiples of 8 often, as aligned paths need them.
int64_t RandomSize(int64_t largest, std::mt19937_64& random) {
  const double share = std::sqrt(static_cast<double>(random() % 1000) / 999);
  const auto size = static_cast<int64_t>(std::pow(largest, share));
  return OneIn(3, random) ? RoundUp(size, 8) : size;
}

// `shape` with some sizes set to 1 and some leading ones dropped.
Shape RandomBroadcastSource(Shape shape, std::mt19937_64& random) {
  for (int64_t& size : shape) size = OneIn(3, random) ? 1 : size;
  while (!shape.empty() && OneIn(3, random)) shape.erase(shape.begin());
  return shape;
}

}  // namespace

Problem RandomSoftmax(DType dtype, int64_t largest, std::mt19937_64& random) {
  SoftmaxSpec spec{.shape = {RandomSize(20, random), RandomSize(largest, random)},
                   .axis = 1,
                   .beta = Pick({1.0, 1.0, 0.7, 2.5, -1.0, 1e-6, 0.0}, random),
                   .log = OneIn(2, random)};
  if (OneIn(3, random)) {
    spec.shape = {RandomSize(3, random), spec.shape[1] / 4 + 1, RandomSize(70, random)};
  }
  if (dtype == DType::kQs8 || dtype == DType::kQs16) {
    spec.frac_bits = 1 + random() % (8 * SizeOf(dtype) - 2);
  } else if (!IsFloat(dtype)) {
    spec.scale = Pick({0.01, 0.1, 0.25, 1.0}, random);
  }
  return Problem::Create({dtype, spec}).value();
}

Problem RandomMatmul(DType dtype, int64_t largest, std::mt19937_64& random) {
  const int64_t m = RandomSize(largest, random), n = RandomSize(largest, random);
  const int64_t k = OneIn(20, random) ? 0 : RandomSize(2 * largest, random);
  const Shape batch = Pick<Shape>({{}, {}, {3}, {2, 2}}, random);
  MatmulSpec spec{.a_shape = RandomBroadcastSource(batch, random),
                  .b_shape = RandomBroadcastSource(batch, random),
                  .alpha = Pick({1.0, 1.0, -0.5, 0.05}, random),
                  .beta = Pick({1.0, 1.0, 2.0, 0.0}, random),
                  .transpose_a = OneIn(3, random),
                  .transpose_b = OneIn(3, random),
                  .tf32 = dtype == DType::kF32 && OneIn(6, random),
                  .constant_b = OneIn(4, random)};
  spec.input_3d = OneIn(8, random);
  if (spec.input_3d) spec.a_shape.push_back(2);
  spec.a_shape.insert(spec.a_shape.end(), {spec.transpose_a ? k : m, spec.transpose_a ? m : k});
  spec.b_shape.insert(spec.b_shape.end(), {spec.transpose_b ? n : k, spec.transpose_b ? k : n});
  if (OneIn(2, random)) {
    spec.activation = {static_cast<Activation::Kind>(random() % Activation::kKinds), 1.5, -0.5};
  }
  if (OneIn(2, random)) {
    spec.bias_shape = RandomBroadcastSource(Problem::Create({dtype, spec})->output_shape(), random);
  }
  return Problem::Create({dtype, spec}).value();
}

}  // namespace hone::testing
