// A whole operator in one file, to show that nothing else needs to know of one. For each item of a
// stock, it gives what is held, up to a limit, and what that is worth.

#include <algorithm>
#include <cmath>

#include "base/status.h"
#include "kernels/backends/cpu/cpu_family.h"
#include "kernels/backends/cpu/cpu_plan.h"

namespace hone {
namespace {

// What its family and its reference want to know.
struct Stock {
  // Element `i` of both results. `load(input, i)` reads an input.
  std::pair<double, double> At(int64_t i, const auto& load) const {
    const double held = limits < 0 ? load(1, i) : std::min(load(1, i), load(limits, i));
    return {rate * load(0, i * price_stride) * held + (fees < 0 ? 0 : load(fees, i)), held};
  }

  int64_t items = 0;
  int64_t price_stride = 1;
  double rate = 1;
  int fees = -1;  // their places among the inputs
  int limits = -1;
};

absl::StatusOr<Definition> DefineStock(ProblemSpec& spec, absl::Span<TensorSpec> inputs) {
  const Shape& shape = inputs[0].shape;
  if (shape.size() != 1)
    return InvalidArgument("stock: prices is ", FormatShape(shape), ", not a vector");
  Stock stock = {shape[0], inputs[0].strides.empty() ? 1 : inputs[0].strides[0],
                 spec.Get<double>("rate")};
  for (int i = 0; i < std::ssize(inputs); ++i) {
    if (inputs[i].shape != shape)
      return InvalidArgument("stock: ", inputs[i].name, " and prices differ in shape");
    if (inputs[i].dtype == DType::kI32) inputs[i].values = {0, 100};
    if (inputs[i].name == "fees") stock.fees = i;
    if (inputs[i].name == "limits") stock.limits = i;
  }
  Definition definition = {.key_sizes = shape, .flops = 3.0 * stock.items, .form = stock};
  definition.outputs = {{inputs[0].dtype, shape}, {DType::kI32, shape}};
  if (stock.fees >= 0) definition.key_words.emplace_back("fees");
  if (stock.limits >= 0) definition.key_words.emplace_back("limits");
  return definition;
}

std::vector<std::vector<Expected>> ReferenceStock(const Problem& problem,
                                                  absl::Span<const Bytes> inputs) {
  const auto load = [&](int input, int64_t i) {
    return LoadElement(problem.inputs()[input].dtype, inputs[input].data(), i);
  };
  std::vector<std::vector<Expected>> results(2);
  for (int64_t i = 0; i < problem.form<Stock>()->items; ++i) {
    const auto [worth, held] = problem.form<Stock>()->At(i, load);
    results[0].push_back(Stored(problem.dtype(), worth, 0));
    results[1].push_back({held});
  }
  return results;
}

class BlocksPlan : public cpu::CpuPlan {
 public:
  BlocksPlan(Problem problem, const Config& config)
      : problem_(std::move(problem)),
        block_(config["block"]),
        flaw_(config["flaw"]),
        threads_(config["threads"]) {}

  std::string Fingerprint() const override { return absl::StrCat(block_, " ", threads_); }
  cpu::Needs needs() const override { return {threads_}; }

  void Execute(const Operands& operands, const cpu::Workspace& workspace) const override {
    const Stock& stock = *problem_.form<Stock>();
    const auto load = [&](int input, int64_t i) {
      return LoadElement(problem_.inputs()[input].dtype, operands.inputs[input]->host_data(), i);
    };
    workspace.For(CeilDiv(stock.items, block_), [&](int64_t block, int) {
      for (int64_t i = block * block_; i < std::min(stock.items, (block + 1) * block_); ++i) {
        const auto [worth, held] = stock.At(i, load);
        StoreElement(problem_.dtype(), worth, operands.outputs[0]->host_data(), i);
        StoreElement(DType::kI32, held + flaw_, operands.outputs[1]->host_data(), i);
      }
    });
  }

 private:
  Problem problem_;
  int64_t block_;
  int64_t flaw_;  // spoils the second result, which the tuner must notice
  int threads_;
};

class Blocks : public Family {
 public:
  Blocks() : Family("blocks", Backend::kCpu) {}

  // Leave this out in kernels/, where the build hashes each family's source.
  std::string Digest() const override { return "1"; }

  Space SpaceFor(const Problem& problem, const DeviceInfo& device) const override {
    return Space(name())
        .Parameter("block", {64, 1024})
        .Parameter("flaw", {0, 1})
        .Parameter("threads", cpu::ThreadChoices(problem, device));
  }
  std::vector<Config> Suggest(const Problem&, const DeviceInfo&) const override {
    return {Config(name(), {{"block", 1024}, {"flaw", 0}, {"threads", 1}})};
  }
  absl::StatusOr<std::unique_ptr<Plan>> MakePlan(const Problem& problem, const Config& config,
                                                 Device& device) const override {
    return cpu::CpuPlan::Make<BlocksPlan>(device, problem, config);
  }
};

}  // namespace

Operator DeclareStock() {
  return {
      .name = "stock",
      .summary = "rate * prices * held + fees, and held = min(counts, limits)",
      .dtypes = {DType::kF32, DType::kF16},
      .operands =
          {
              {.name = "prices",
               .help = "Of one of each item",
               .may_be_constant = true,
               .may_be_strided = true},
              {.name = "counts", .help = "How many of each", .dtypes = {DType::kI32}},
              {.name = "fees", .help = "Added to each item's worth", .optional = true},
              {.name = "limits",
               .help = "The most of each",
               .optional = true,
               .dtypes = {DType::kI32, DType::kBool}},
          },
      .results = {"worth", "held"},
      .result_dtypes = {kProblemDType, DType::kI32},
      .attributes = {{"rate", Attribute::kReal, "Multiplies the prices", 1.0}},
      .define = DefineStock,
      .reference = ReferenceStock,
      .families = {{std::make_shared<Blocks>()}},
  };
}

// In kernels/, this line would be HONE_OPERATOR(DeclareStock) in operators.cc.
[[maybe_unused]] const Operator& kRegistered = RegisterOperator(DeclareStock());

}  // namespace hone
