#include <cmath>
#include <utility>

#include "kernels/matmul/matmul.h"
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
  ProblemSpec spec(**FindOperator("softmax"));
  Shape shape = {RandomSize(20, random), RandomSize(largest, random)};
  spec.Set("dtype", dtype).Set("axis", 1);
  spec.Set("beta", Pick({1.0, 1.0, 0.7, 2.5, -1.0, 1e-6, 0.0}, random))
      .Set("log", OneIn(2, random));
  if (OneIn(3, random)) shape = {RandomSize(3, random), shape[1] / 4 + 1, RandomSize(70, random)};
  if (dtype == DType::kQs8 || dtype == DType::kQs16) {
    spec.Set("frac-bits", static_cast<int64_t>(1 + random() % (8 * SizeOf(dtype) - 2)));
  } else if (!IsFloat(dtype)) {
    spec.Set("scale", Pick({0.01, 0.1, 0.25, 1.0}, random));
  }
  return Problem::Create(spec.Set("shape", shape)).value();
}

Problem RandomMatmul(DType dtype, int64_t largest, std::mt19937_64& random) {
  const int64_t m = RandomSize(largest, random), n = RandomSize(largest, random);
  const int64_t k = OneIn(20, random) ? 0 : RandomSize(2 * largest, random);
  const Shape batch = Pick<Shape>({{}, {}, {3}, {2, 2}}, random);
  Shape a = RandomBroadcastSource(batch, random), b = RandomBroadcastSource(batch, random);
  ProblemSpec spec(**FindOperator("matmul"));
  spec.Set("dtype", dtype).Set("alpha", Pick({1.0, 1.0, -0.5, 0.05}, random));
  spec.Set("beta", Pick({1.0, 1.0, 2.0, 0.0}, random));
  const bool transpose_a = OneIn(3, random), transpose_b = OneIn(3, random);
  spec.Set("transpose-a", transpose_a).Set("transpose-b", transpose_b);
  spec.Set("tf32", dtype == DType::kF32 && OneIn(6, random)).Set("constant-b", OneIn(4, random));
  if (OneIn(8, random)) {
    spec.Set("input-3d", true);
    a.push_back(2);
  }
  a.insert(a.end(), {transpose_a ? k : m, transpose_a ? m : k});
  b.insert(b.end(), {transpose_b ? n : k, transpose_b ? k : n});
  spec.Set("a-shape", a).Set("b-shape", b);
  if (OneIn(2, random)) {
    const auto kind = static_cast<Activation::Kind>(random() % Activation::kKinds);
    spec.Set("activation", Activation{kind, 1.5, -0.5}.ToString());
  }
  if (OneIn(2, random)) {
    spec.Set("bias-shape",
             RandomBroadcastSource(Problem::Create(spec)->outputs()[0].shape, random));
  }
  if (OneIn(3, random)) spec.Set("residual-shape", Problem::Create(spec)->outputs()[0].shape);
  return Problem::Create(spec).value();
}

Problem RandomQuantized(DType dtype, int64_t largest, std::mt19937_64& random) {
  const int64_t m = RandomSize(largest, random), n = RandomSize(2 * largest, random);
  const int64_t k = OneIn(20, random) ? 0 : RandomSize(6 * largest, random);
  const int64_t bits = Pick({4, 8}, random);
  const int64_t group = IsFloat(dtype) ? Pick({0, 16, 32, 48, 128}, random) : 0;
  const int64_t groups = group > 0 && k > 0 ? CeilDiv(k, group) : 1;
  ProblemSpec spec(**FindOperator("matmul"));
  spec.Set("dtype", dtype)
      .Set("b-bits", bits)
      .Set("b-dtype", Pick({DType::kU8, DType::kI8}, random));
  spec.Set("a-shape", OneIn(4, random) ? Shape{2, m, k} : Shape{m, k});
  spec.Set("alpha", Pick({1.0, -0.01}, random));
  if (group > 0) spec.Set("b-group", group);

  Shape table = {groups, n};
  spec.Set("b-shape", Shape{k, n});
  if (IsFloat(dtype) && OneIn(4, random)) {
    spec.Set("b-packing", "panels").Set("b-dtype", DType::kU8);
    spec.Set("b-shape", Shape{CeilDiv(n, 16), CeilDiv(k, 32) * bits, 64});
    table = {CeilDiv(n, 16), groups, 16};
  } else if (OneIn(2, random)) {
    spec.Set("transpose-b", true).Set("b-shape", Shape{n, k});
    if (bits == 4 && OneIn(2, random))
      spec.Set("b-packing", "pairs").Set("b-shape", Shape{n, CeilDiv(k, 2)});
    table = {n, groups};
  }
  const auto some_table = [&] {
    return groups == 1 && table.size() == 2 ? Pick<Shape>({table, {n}, {}}, random) : table;
  };
  spec.Set("b-scales-shape", some_table());
  if (OneIn(2, random)) spec.Set("b-zeros-shape", some_table());

  if (IsFloat(dtype)) {
    spec.Set("quantize-a", OneIn(2, random));
  } else {
    const auto some_code = [&] { return static_cast<int64_t>(LowestOf(dtype) + random() % 256); };
    spec.Set("scale", 0.03).Set("zero-point", some_code());
    if (OneIn(2, random)) spec.Set("out-scale", 0.7 * (k + 1)).Set("out-zero-point", some_code());
  }
  const Shape result = Problem::Create(spec).value().outputs()[0].shape;
  if (OneIn(3, random)) spec.Set("activation", Pick({"relu", "gelu_tanh", "sqrt"}, random));
  if (OneIn(2, random)) spec.Set("bias-shape", RandomBroadcastSource(result, random));
  if (!spec.IsSet("out-scale") && OneIn(3, random)) spec.Set("residual-shape", result);
  return Problem::Create(spec).value();
}

Problem RandomAttention(DType dtype, int64_t largest, std::mt19937_64& random) {
  const int64_t batch = Pick({1, 1, 2, 3}, random), key_heads = Pick({1, 2}, random);
  const int64_t heads = key_heads * Pick({1, 1, 3, 4}, random);
  const int64_t queries = OneIn(3, random) ? 1 : RandomSize(largest, random);
  const int64_t keys = OneIn(30, random) ? 0 : RandomSize(2 * largest, random);
  const auto some_depth = [&] { return Pick({1, 13, 8, 40, 64, 64, 128, 200, 256}, random); };
  const int64_t depth = some_depth(), value_depth = OneIn(3, random) ? some_depth() : depth;
  ProblemSpec spec(**FindOperator("attention"));
  spec.Set("dtype", dtype).Set("heads-last", OneIn(3, random));
  const auto describe = [&](const std::string& name, const Shape& shape) {
    spec.Set(name + "-shape", shape);
    // As a projection of several operands at once leaves them.
    const int64_t row = 3 * shape[1] * shape[3];
    if (OneIn(3, random))
      spec.Set(name + "-strides", Shape{OneIn(6, random) ? 0 : shape[2] * row, shape[3], row, 1});
  };
  describe("q", {batch, heads, queries, depth});
  describe("k", {batch, key_heads, keys, depth});
  describe("v", {batch, key_heads, keys, value_depth});
  if (OneIn(3, random)) spec.Set("scale", Pick({0.03, 2.0, -0.2, 0.0}, random));
  spec.Set("causal", OneIn(2, random));
  if (spec.Get<bool>("causal") && OneIn(2, random))
    spec.Set("causal-offset", Pick<int64_t>({0, 0, -3, 70}, random));
  if (OneIn(3, random)) {
    spec.Set("mask-shape", RandomBroadcastSource({batch, heads, queries, keys}, random));
    spec.Set("mask-dtype", OneIn(2, random) ? DType::kBool : dtype);
  }
  if (OneIn(3, random)) spec.Set("key-lengths-shape", Shape{batch});
  return Problem::Create(spec).value();
}

}  // namespace hone::testing
