#include "tests/kernels/harness.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "kernels/attention/attention.h"
#include "kernels/core/problem_text.h"
#include "kernels/core/verify/verifier.h"
#include "kernels/matmul/matmul.h"
#include "kernels/softmax/softmax.h"
#include "tests/kernels/guarded_buffer.h"

namespace hone::testing {
namespace {

absl::StatusOr<Bytes> RunGuarded(Device& device, const Problem& problem, Plan& plan,
                                 const std::vector<Bytes>& inputs, Guard guard) {
  std::vector<std::unique_ptr<GuardedBuffer>> buffers;
  Operands operands;
  for (size_t i = 0; i < inputs.size(); ++i) {
    HONE_ASSIGN_OR_RETURN(buffers.emplace_back(), MakeGuardedBuffer(device, inputs[i], guard));
    operands.inputs.push_back(&buffers.back()->buffer());
  }
  // The two runs poison the output differently, so an element that is skipped cannot match.
  Bytes output(problem.outputs()[0].bytes(),
               guard == Guard::kAfter ? std::byte{0xff} : std::byte{0x55});
  HONE_ASSIGN_OR_RETURN(buffers.emplace_back(), MakeGuardedBuffer(device, output, guard));
  operands.outputs = {&buffers.back()->buffer()};

  std::unique_ptr<Buffer> prepared;
  if (guard == Guard::kBefore) {
    HONE_ASSIGN_OR_RETURN(prepared, plan.Prepare(operands));
    operands.prepared = prepared.get();
  }
  HONE_RETURN_IF_ERROR(plan.Run(operands).status());
  for (const auto& buffer : buffers) HONE_RETURN_IF_ERROR(buffer->CheckGuards());
  HONE_RETURN_IF_ERROR(operands.outputs[0]->Read(0, absl::MakeSpan(output)));
  return output;
}

absl::Status CheckPlan(Device& device, const Problem& problem, Plan& plan,
                       const std::vector<Bytes>& inputs, bool exact = false) {
  HONE_ASSIGN_OR_RETURN(Bytes first, RunGuarded(device, problem, plan, inputs, Guard::kAfter));
  std::vector<Expected> expected = problem.op().reference(problem, inputs)[0];
  if (exact) {
    for (Expected& element : expected) {
      alignas(float) std::byte stored[sizeof(float)];
      StoreElement(problem.dtype(), element.value, &stored, 0);
      element = {LoadElement(problem.dtype(), &stored, 0), 0};
    }
  }
  HONE_RETURN_IF_ERROR(Compare(problem.outputs()[0].dtype, expected, first));
  HONE_ASSIGN_OR_RETURN(Bytes second, RunGuarded(device, problem, plan, inputs, Guard::kBefore));
  return first == second ? absl::OkStatus() : absl::DataLossError("two runs gave different bits");
}

// Gives each row one of several kinds of trouble.
void HardenRows(const Problem& problem, std::mt19937_64& random, Bytes& x) {
  const Softmax& p = SoftmaxOf(problem);
  const DType dtype = problem.dtype();
  const double mask = p.beta < 0 ? INFINITY : -INFINITY;
  const uint64_t first_kind = random();
  for (int64_t row = 0; row < p.rows(); ++row) {
    const auto spot = static_cast<int64_t>(random() % p.width);
    for (int64_t i = 0; i < p.width; ++i) {
      const int64_t at = (row / p.inner * p.width + i) * p.inner + row % p.inner;
      const double v = LoadElement(dtype, x.data(), at);
      const double kinds[] = {v + 3000,
                              i == spot ? 120 : v,
                              i == p.width - 1 ? v : mask,
                              -1e4,
                              i == spot || random() % 2 ? v * 20 : mask,
                              i == spot ? NAN : v,
                              i == spot ? 15 : 0.0,
                              i == spot ? -mask : v,
                              mask,
                              i == spot ? NAN : mask,
                              v / 64};
      StoreElement(dtype, kinds[(first_kind + row) % std::size(kinds)], x.data(), at);
    }
  }
}

void RoundToIntegers(DType dtype, Bytes& bytes) {
  for (size_t i = 0; i < bytes.size() / SizeOf(dtype); ++i) {
    StoreElement(dtype, std::round(LoadElement(dtype, bytes.data(), i)), bytes.data(), i);
  }
}

absl::Status CheckOnHardData(Device& device, const Problem& problem, const Config& config) {
  HONE_ASSIGN_OR_RETURN(const std::unique_ptr<Plan> plan, MakePlan(problem, config, device));
  std::mt19937_64 random(ElementCount(problem.outputs()[0].shape));
  std::vector<Bytes> inputs = RandomInputs(problem, random);
  HONE_RETURN_IF_ERROR(CheckPlan(device, problem, *plan, inputs));
  if (problem.empty()) return absl::OkStatus();
  if (problem.form<Softmax>()) {
    HardenRows(problem, random, inputs[0]);
    return CheckPlan(device, problem, *plan, inputs);
  }

  if (problem.form<Attention>() || MatmulOf(problem).quantized) {
    HONE_ASSIGN_OR_RETURN(const auto verifier, Verifier::Create(problem, device, 1));
    return verifier->Check(*plan).status();
  }
  const Matmul& p = MatmulOf(problem);
  const DType dtype = problem.dtype();
  for (Bytes& input : inputs) RoundToIntegers(dtype, input);
  for (int operand = 0; operand < 2 && p.k > 0 && p.m > 1 && p.n > 1; ++operand) {
    StoreElement(dtype, operand == 0 ? NAN : INFINITY, inputs[operand].data(),
                 random() % (inputs[operand].size() / SizeOf(dtype)));
  }
  const bool exact = p.activation.kind == Activation::kIdentity && p.alpha == 1 && p.beta == 1;
  return CheckPlan(device, problem, *plan, inputs, exact);
}

absl::Status InContext(const absl::Status& status, const Problem& problem, const Config& config) {
  if (status.ok()) return status;
  return {status.code(), absl::StrCat(FormatProblem(problem), " --config ", config.ToString(), ": ",
                                      status.message())};
}

// `like` with other sizes, in the order of Family::Tile.
Problem Resized(const Problem& like, const Shape& sizes) {
  ProblemSpec spec = like.spec();
  if (const Softmax* softmax = like.form<Softmax>()) {
    spec.Set("shape", softmax->inner > 1 ? Shape{2, sizes[1], sizes[0]} : sizes).Set("axis", 1);
    return *Problem::Create(spec);
  }
  if (const Attention* a = like.form<Attention>()) {
    spec.Set("q-shape", Shape{a->batch, a->heads, CeilDiv(sizes[0], a->group()), a->depth});
    spec.Set("k-shape", Shape{a->batch, a->key_heads, sizes[1], a->depth});
    return *Problem::Create(
        spec.Set("v-shape", Shape{a->batch, a->key_heads, sizes[1], a->value_depth}));
  }
  const Matmul& p = MatmulOf(like);
  const int64_t m = sizes[0], n = sizes[1], k = sizes[2];
  spec.Set("shape", Shape{m, n, k}).Set("batch", std::min<int64_t>(p.batch, 2));
  if (p.quantized) spec.Set("batch", {}).Set("b-scales-shape", {});
  if (spec.IsSet("b-zeros-shape")) spec.Set("b-zeros-shape", Shape{n});
  if (spec.IsSet("bias-shape"))
    spec.Set("bias-shape", Shape{p.bias_row_stride ? m : 1, p.bias_column_stride ? n : 1});
  if (p.residual) spec.Set("residual-shape", Shape{std::min<int64_t>(p.batch, 2), m, n});
  for (const char* name : {"a-shape", "b-shape", "input-3d", "output-depth"}) spec.Set(name, {});
  return *Problem::Create(spec);
}

}  // namespace

const Family& FamilyNamed(absl::string_view name) {
  for (const Operator& op : AllOperators()) {
    if (const Family* family = FindFamily(op, name)) return *family;
  }
  std::abort();
}

Problem MakeProblem(absl::string_view words) { return ParseProblem(words).value(); }

absl::Status CheckRun(Device& device, const Problem& problem, const Config& config,
                      const std::vector<Bytes>& inputs) {
  const absl::StatusOr<std::unique_ptr<Plan>> plan = MakePlan(problem, config, device);
  return InContext(plan.ok() ? CheckPlan(device, problem, **plan, inputs) : plan.status(), problem,
                   config);
}

absl::Status CheckConfig(Device& device, const Problem& problem, const Config& config) {
  return InContext(CheckOnHardData(device, problem, config), problem, config);
}

std::vector<Bytes> ExtremeIntegers(const Problem& problem) {
  std::vector<Bytes> inputs;
  for (const TensorSpec& input : problem.inputs()) {
    const auto [lowest, highest] = input.Range(1);
    const double value = inputs.size() == 1 ? lowest : highest;
    Bytes& bytes = inputs.emplace_back(input.bytes());
    for (int64_t i = 0; i < ElementCount(input.shape); ++i)
      StoreElement(input.dtype, value, bytes.data(), i);
  }
  return inputs;
}

absl::Status CheckTileEdges(Device& device, const Problem& like, const Config& config) {
  HONE_RETURN_IF_ERROR(CheckConfig(device, like, config));
  const Family& family = *FindFamily(like.op(), config.family());
  const Shape tile = family.Tile(config);
  // Each pattern gives every dimension one edge, and each dimension meets every edge.
  constexpr int kEdges = 5;
  std::set<Shape> all_sizes;
  for (int pattern = 0; pattern < 3 + kEdges; ++pattern) {
    Shape sizes;
    for (size_t i = 0; i < tile.size(); ++i) {
      const int64_t edges[kEdges] = {tile[i], tile[i] - 1, tile[i] + 1, 1, 2 * tile[i] + 3};
      sizes.push_back(std::max<int64_t>(1, edges[pattern < 3 ? pattern : (pattern + i) % kEdges]));
    }
    all_sizes.insert(sizes);
  }
  for (const Shape& sizes : all_sizes) {
    const Problem problem = Resized(like, sizes);
    if (family.Supports(problem, device.info()).ok() &&
        family.SpaceFor(problem, device.info()).Check(config).ok()) {
      HONE_RETURN_IF_ERROR(CheckConfig(device, problem, config));
    }
  }
  return absl::OkStatus();
}

}  // namespace hone::testing
