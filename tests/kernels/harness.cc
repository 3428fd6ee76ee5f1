#include "tests/kernels/harness.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "kernels/core/problem_text.h"
#include "kernels/core/reference.h"
#include "tests/kernels/guarded_buffer.h"

namespace hone::testing {
namespace {

absl::StatusOr<Bytes> RunGuarded(Device& device, const Problem& problem, Plan& plan,
                                 const std::vector<Bytes>& inputs, Guard guard) {
  std::vector<std::unique_ptr<GuardedBuffer>> buffers;
  Operands operands;
  for (size_t i = 0; i < inputs.size(); ++i) {
    HONE_ASSIGN_OR_RETURN(buffers.emplace_back(), MakeGuardedBuffer(device, inputs[i], guard));
    operands.inputs[i] = &buffers.back()->buffer();
  }
  // The two runs poison the output differently, so an element that is skipped cannot match.
  Bytes output(problem.output_bytes(), guard == Guard::kAfter ? std::byte{0xff} : std::byte{0x55});
  HONE_ASSIGN_OR_RETURN(buffers.emplace_back(), MakeGuardedBuffer(device, output, guard));
  operands.output = &buffers.back()->buffer();

  std::unique_ptr<Buffer> prepared;
  if (guard == Guard::kBefore) {
    HONE_ASSIGN_OR_RETURN(prepared, plan.Prepare(operands));
    operands.prepared = prepared.get();
  }
  HONE_RETURN_IF_ERROR(plan.Run(operands).status());
  for (const auto& buffer : buffers) HONE_RETURN_IF_ERROR(buffer->CheckGuards());
  HONE_RETURN_IF_ERROR(operands.output->Read(0, absl::MakeSpan(output)));
  return output;
}

absl::Status CheckPlan(Device& device, const Problem& problem, Plan& plan,
                       const std::vector<Bytes>& inputs, bool exact = false) {
  HONE_ASSIGN_OR_RETURN(Bytes first, RunGuarded(device, problem, plan, inputs, Guard::kAfter));
  std::vector<Expected> expected = Reference(problem, inputs);
  if (exact) {
    for (Expected& element : expected) {
      alignas(float) std::byte stored[sizeof(float)];
      StoreElement(problem.dtype(), element.value, &stored, 0);
      element = {LoadElement(problem.dtype(), &stored, 0), 0};
    }
  }
  HONE_RETURN_IF_ERROR(Compare(problem.dtype(), expected, first));
  HONE_ASSIGN_OR_RETURN(Bytes second, RunGuarded(device, problem, plan, inputs, Guard::kBefore));
  return first == second ? absl::OkStatus() : absl::DataLossError("two runs gave different bits");
}

// Gives each row one of several kinds of trouble.
void HardenRows(const Problem& problem, std::mt19937_64& random, Bytes& x) {
  const Softmax& p = *problem.softmax();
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
  std::mt19937_64 random(ElementCount(problem.output_shape()));
  std::vector<Bytes> inputs = RandomInputs(problem, random);
  HONE_RETURN_IF_ERROR(CheckPlan(device, problem, *plan, inputs));
  if (problem.empty()) return absl::OkStatus();
  if (problem.softmax()) {
    HardenRows(problem, random, inputs[0]);
    return CheckPlan(device, problem, *plan, inputs);
  }

  const Matmul& p = *problem.matmul();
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
  if (auto* softmax = std::get_if<SoftmaxSpec>(&spec.op)) {
    const bool strided = like.softmax()->inner > 1;
    softmax->shape = strided ? Shape{2, sizes[1], sizes[0]} : sizes;
    softmax->axis = 1;
    return *Problem::Create(spec);
  }
  auto& matmul = std::get<MatmulSpec>(spec.op);
  const Matmul& p = *like.matmul();
  const int64_t m = sizes[0], n = sizes[1], k = sizes[2], batch = std::min<int64_t>(p.batch, 2);
  matmul.a_shape = matmul.transpose_a ? Shape{batch, k, m} : Shape{batch, m, k};
  matmul.b_shape = matmul.transpose_b ? Shape{batch, n, k} : Shape{batch, k, n};
  if (matmul.bias_shape) {
    matmul.bias_shape = {p.bias_row_stride ? m : 1, p.bias_column_stride ? n : 1};
  }
  matmul.input_3d = false;
  matmul.output_depth.reset();
  return *Problem::Create(spec);
}

}  // namespace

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

absl::Status CheckTileEdges(Device& device, const Problem& like, const Config& config) {
  HONE_RETURN_IF_ERROR(CheckConfig(device, like, config));
  const Family& family = *FindFamily(config.family());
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
