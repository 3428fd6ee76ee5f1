// The `matvec` family: matmul where A has few rows or B few columns. Those are the vectors; the
// other operand is the matrix, which is streamed once, in the order in which it is stored.

#include <algorithm>

#include "kernels/backends/cpu/cpu_family.h"
#include "kernels/matmul/cpu/blocking.h"
#include "kernels/matmul/cpu/matmul_plan.h"
#include "kernels/matmul/cpu/matvec_kernels.h"

namespace hone::cpu {
namespace {

// A multiple of every vector length.
constexpr int64_t kUnit = 64;

// The vectors are converted to f32 this many elements at a time.
constexpr int64_t kDepth = 4096;

// A cache line after each row of scratch keeps the rows in different sets of the cache.
constexpr int64_t kPadding = 16;
constexpr int64_t kVectorStride = kDepth + kPadding;

std::vector<int64_t> BlockSizes() { return {64, 256, 512, 1024, 4096}; }

int64_t Outputs(const Matmul& p) { return std::max(p.m, p.n); }
int64_t SplitSums(const Matmul& p) {
  return p.batch * p.vectors() * (RoundUp(Outputs(p), kUnit) + kPadding);
}

class MatvecPlan final : public MatmulPlan {
 public:
  MatvecPlan(const Problem& problem, const Config& config)
      : MatmulPlan(problem, IsaOf(config)),
        kernel_(MatvecKernelFor(IsaOf(config), problem.dtype(), config["rows"])),
        threads_(config["threads"]),
        block_(config["block"]),
        prefetch_(config["prefetch"] != 0),
        split_k_(config.word("split") == "k"),
        vectors_are_a_(matmul_.m <= matmul_.n),
        vectors_(matmul_.vectors()),
        outputs_(Outputs(matmul_)),
        blocks_(
            std::max(CeilDiv(outputs_, block_), split_k_ ? 1 : CeilDiv(threads_, matmul_.batch))) {}

  std::string Fingerprint() const override {
    return FingerprintOf(kernel_, threads_, blocks_, prefetch_, split_k_);
  }

 private:
  Needs needs() const override {
    return {threads_, vectors_ * (kVectorStride + 2 * block_ + kPadding) + kUnit,
            split_k_ ? threads_ * SplitSums(matmul_) : 0};
  }

  void Execute(const Operands& operands, const Workspace& workspace) const override {
    const int64_t stride = (split_k_ ? RoundUp(outputs_, kUnit) : block_) + kPadding;
    const int64_t part_floats = SplitSums(matmul_);
    const auto shared_sums = [&](int64_t index, Range outputs) {
      return workspace.shared() + index * vectors_ * stride + outputs.begin;
    };
    if (split_k_) {
      workspace.For(matmul_.batch * threads_, [&](int64_t item, int thread) {
        const int64_t index = item / threads_;
        const int64_t part = item % threads_;
        for (int64_t block = 0; block < blocks_; ++block) {
          Multiply(ProductAt(operands, index), Block(block),
                   Range{0, matmul_.k}.Part(part, threads_, 16),
                   shared_sums(index, Block(block)) + part * part_floats, stride,
                   workspace.own(thread));
        }
      });
    }
    workspace.For(matmul_.batch * blocks_, [&](int64_t item, int thread) {
      const Product product = ProductAt(operands, item / blocks_);
      const Range outputs = Block(item % blocks_);
      if (outputs.size() == 0) return;
      float* own = workspace.own(thread);
      float* sums =
          split_k_ ? shared_sums(item / blocks_, outputs) : own + vectors_ * kVectorStride;
      if (split_k_) {
        for (int64_t v = 0; v < vectors_; ++v) {
          results_.merge(sums + v * stride, outputs.size(), threads_, part_floats);
        }
      } else {
        Multiply(product, outputs, {0, matmul_.k}, sums, stride, own);
      }
      Store(product, outputs, sums, stride, own + vectors_ * (kVectorStride + block_ + kPadding));
    });
  }

  Range Block(int64_t index) const { return Range{0, outputs_}.Part(index, blocks_, kUnit); }

  void Multiply(const Product& product, Range outputs, Range depth, float* sums, int64_t stride,
                float* vectors) const {
    for (int64_t v = 0; v < vectors_; ++v) {
      std::fill_n(sums + v * stride, RoundUp(outputs.size(), kUnit), 0.0f);
    }
    const Range all = {0, vectors_};
    for (int64_t k = depth.begin; k < depth.end; k += kDepth) {
      const Range part = depth.From(k, kDepth);
      const SourceBlock a = BlockOfA(product.a, vectors_are_a_ ? all : outputs, part);
      const SourceBlock b = BlockOfB(product.b, vectors_are_a_ ? outputs : all, part);
      for (int64_t v = 0; v < vectors_; ++v) {
        std::fill_n(vectors + v * kVectorStride + (part.size() - 1) / kUnit * kUnit, kUnit, 0.0f);
      }
      pack_.rows(vectors_are_a_ ? a : b, vectors, kVectorStride);
      kernel_({vectors_are_a_ ? b : a, vectors_, vectors, kVectorStride, sums, stride, prefetch_});
    }
  }

  void Store(const Product& product, Range outputs, const float* sums, int64_t stride,
             float* staging) const {
    if (vectors_are_a_) return Finish(ResultsOf(product, {0, vectors_}, outputs, sums, stride));
    ResultBlock results = ResultsOf(product, outputs, {0, vectors_}, staging, vectors_);
    if (vectors_ == 1) {
      // A lone column is contiguous, so it is finished as a row.
      std::swap(results.rows, results.columns);
      std::swap(results.bias_row_stride, results.bias_column_stride);
      results.sums = sums;
    } else {
      for (int64_t i = 0; i < outputs.size(); ++i) {
        for (int64_t v = 0; v < vectors_; ++v) staging[i * vectors_ + v] = sums[v * stride + i];
      }
    }
    Finish(results);
  }

  MatvecKernel kernel_;
  int threads_;
  int64_t block_;
  bool prefetch_;
  bool split_k_;
  bool vectors_are_a_;
  int64_t vectors_;
  int64_t outputs_;
  int64_t blocks_;
};

class Matvec final : public Family {
 public:
  Matvec() : Family("matvec", Backend::kCpu) {}

  absl::Status Supports(const Problem& problem, const DeviceInfo&) const override {
    return Need(MatmulOf(problem).vectors() <= 32, "it is for matmul where M or N is at most 32");
  }

  Space SpaceFor(const Problem& problem, const DeviceInfo& device) const override {
    const Matmul& p = MatmulOf(problem);
    Space space(name());
    space.Parameter("isa", IsaChoices(device)).Parameter("rows", {4, 6, 8});
    AddBlockSize(space, "block", BlockSizes(), Outputs(p));
    return space.Parameter("prefetch", {0, 1})
        .Parameter("threads", ThreadChoices(problem, device))
        .Parameter("split", {"outputs", "k"})
        .Require("k is split only between several threads, for a result of at most 1 MiB",
                 [fits = SplitSums(p) <= kMaxSplitSums](const Config& c) {
                   return c.word("split") != "k" || (fits && c["threads"] > 1);
                 });
  }

  std::vector<Config> Suggest(const Problem& problem, const DeviceInfo& device) const override {
    const Matmul& p = MatmulOf(problem);
    const int threads = DefaultThreads(problem, device);
    // Splitting k gives each thread whole stored rows, or makes work where there are few outputs.
    const bool along_k = p.matrix_runs_along_k();
    const bool split_k = threads > p.batch && SplitSums(p) <= kMaxSplitSums &&
                         Outputs(p) < (along_k || p.vectors() > 4 ? kUnit : 1024) * threads;
    const bool prefetch =
        p.vectors() > 1 &&
        (along_k || HasLineWideVectors(device) ? ExceedsCache(problem, device) : p.vectors() <= 8);
    // Along k, 8 rows meet one vector at a time, 6 two, and 4 three.
    const int rows = !along_k                               ? (p.vectors() <= 4 ? 4 : 6)
                     : p.vectors() == 1                     ? 8
                     : p.vectors() == 2 || p.vectors() == 4 ? 6
                                                            : 4;
    const Config first(name(), {{"isa", IsaChoices(device).front()},
                                {"rows", rows},
                                {"block", along_k ? 256 : 4096},
                                {"prefetch", prefetch ? 1 : 0},
                                {"threads", threads},
                                {"split", split_k ? "k" : "outputs"}});
    return {first, Config(first).Set("split", split_k ? "outputs" : "k"),
            Config(first).Set("rows", along_k && rows != 4 ? 4
                                      : rows == 8          ? 6
                                                           : 8),
            Config(first).Set("prefetch", prefetch ? 0 : 1)};
  }

  Shape Tile(const Config& config) const override {
    return {1, config["block"], 2 * config["rows"]};
  }

  absl::StatusOr<std::unique_ptr<Plan>> MakePlan(const Problem& problem, const Config& config,
                                                 Device& device) const override {
    return CpuPlan::Make<MatvecPlan>(device, problem, config);
  }
};

}  // namespace

std::unique_ptr<Family> MakeMatvecFamily() { return std::make_unique<Matvec>(); }

}  // namespace hone::cpu
