// The `amx` family: bf16 matmul on Intel's matrix instructions.
//
// A task is a block of rows by a block of columns, with all of K. The rows are packed once for all
// the tasks that a thread takes in a row, and the columns are packed into strips of 32. A strip is
// cut into slices that stay in the L1 cache while the rows pass by, 32 at a time.

#include "kernels/backends/cpu/amx.h"

#include <algorithm>
#include <utility>

#include "kernels/backends/cpu/cpu_family.h"
#include "kernels/matmul/cpu/matmul_plan.h"

namespace hone::cpu {
namespace {

constexpr int64_t kStepWords = 16;  // a word is two elements along K
constexpr int64_t kSquare = kAmxSide * kAmxSide;

class AmxPlan final : public MatmulPlan {
 public:
  AmxPlan(const Problem& problem, const Config& c)
      : MatmulPlan(problem, Isa::kAvx3Bf16),
        threads_(static_cast<int>(c["threads"])),
        packs_a_(c.word("pack") == "ab"),
        steps_(CeilDiv(matmul_.k, 2 * kStepWords)),
        slices_(CeilDiv(matmul_.k, c["kc"])),
        blocks_(CeilDiv(matmul_.m, c["mc"])),
        parts_(CeilDiv(matmul_.n, c["nc"])),
        height_(CeilDiv(CeilDiv(matmul_.m, kAmxSide), blocks_) * kAmxSide),
        // An odd number of lines keeps the rows in different sets of the cache.
        a_words_(packs_a_ ? (steps_ | 1) * kStepWords : matmul_.k / 2),
        strip_words_(steps_ * kStepWords * kAmxSide) {}

  Preparation preparation() const override {
    const Matmul& p = matmul_;
    if (!p.constant_b) return {};
    return {absl::StrCat("amx ", p.b_matrices, " ", p.n, " ", p.k, " ", p.transpose_b),
            p.b_matrices * strips() * strip_words_ * 4};
  }

  std::string Fingerprint() const override {
    return absl::StrCat("amx ", threads_, " ", packs_a_, " ", slices_, " ", blocks_, " ", parts_);
  }

 private:
  int64_t strips() const { return CeilDiv(matmul_.n, kAmxSide); }

  // A thread's scratch is the index of the block that it has packed, a square of whole sums, the
  // partial sums, that block, and B.
  int64_t a_at() const { return 16 + kSquare + height_ * kAmxSide; }
  int64_t b_at() const { return a_at() + (packs_a_ ? height_ * a_words_ : 0); }
  Needs needs() const override {
    return {threads_, b_at() + CeilDiv(strips(), parts_) * strip_words_};
  }

  void PackStrips(const std::byte* b, Range columns, float* to) const {
    pack_.panels(BlockOfB(b, columns, {0, matmul_.k}), kAmxSide, to, strip_words_);
    for (int64_t j = 0; j < columns.size(); j += kAmxSide, to += strip_words_)
      std::fill(to + CeilDiv(matmul_.k, 2) * kAmxSide, to + strip_words_, 0.0f);
  }

  void PackRows(const std::byte* a, Range rows, float* to) const {
    pack_.rows(BlockOfA(a, rows, {0, matmul_.k}), to, a_words_);
    for (int64_t i = 0; i < rows.size(); ++i, to += a_words_)
      std::fill(to + CeilDiv(matmul_.k, 2), to + steps_ * kStepWords, 0.0f);
  }

  void Pack(const Operands& operands, float* to, const Workspace& workspace) const override {
    const Matmul& p = matmul_;
    workspace.For(p.b_matrices * strips(), [&](int64_t item, int) {
      PackStrips(operands.inputs[1]->host_data() + item / strips() * p.k * p.n * 2,
                 Range{0, p.n}.From(item % strips() * kAmxSide, kAmxSide),
                 to + item * strip_words_);
    });
  }

  void Execute(const Operands& operands, const Workspace& workspace) const override {
    const Matmul& p = matmul_;
    const auto packed_block = [&](int thread) -> int64_t& {
      return *reinterpret_cast<int64_t*>(workspace.own(thread));
    };
    for (int thread = 0; thread < threads_; ++thread) packed_block(thread) = -1;
    workspace.For(p.batch * blocks_ * parts_, [&](int64_t item, int thread) {
      const int64_t block = item / parts_;
      const Product product = ProductAt(operands, block / blocks_);
      const Range rows = Range{0, p.m}.Part(block % blocks_, blocks_, kAmxSide);
      const Range columns = Range{0, p.n}.Part(item % parts_, parts_, kAmxSide);
      float* const own = workspace.own(thread);
      if (packs_a_ && std::exchange(packed_block(thread), block) != block)
        PackRows(product.a, rows, own + a_at());
      const float* const a =
          packs_a_ ? own + a_at()
                   : reinterpret_cast<const float*>(product.a) + rows.begin * a_words_;
      const float* strip = own + b_at();
      if (operands.prepared) {
        strip = reinterpret_cast<const float*>(operands.prepared->host_data()) +
                (product.b_index * strips() + columns.begin / kAmxSide) * strip_words_;
      } else {
        PackStrips(product.b, columns, own + b_at());
      }
      const AmxRegisters registers;
      ResultBlock unfinished;
      for (int64_t j = columns.begin; j < columns.end; j += kAmxSide, strip += strip_words_) {
        Multiply(product, rows, columns.From(j, kAmxSide), a, strip, own + 16, operands.prepared,
                 unfinished);
      }
      FinishRows(unfinished, kAmxSide);
    });
  }

  // Finishes up to `count` of the block's rows, and leaves the rest in it.
  void FinishRows(ResultBlock& block, int64_t count) const {
    const int64_t left = block.rows;
    if (left == 0) return;
    count = block.rows = std::min(left, count);
    Finish(block);
    block.rows = left - count;
    block.sums += count * kAmxSide;
    block.out += 2 * count * block.out_stride;
    if (block.residual) block.residual += 2 * count * block.out_stride;
    if (block.bias) block.bias += 2 * count * block.bias_row_stride;
  }

  // With `fetches`, the squares of a slice share the fetching of the next. A square is finished
  // while the next is multiplied.
  void Multiply(const Product& product, Range rows, Range columns, const float* a,
                const float* strip, float* sums, bool fetches, ResultBlock& unfinished) const {
    constexpr int64_t kStepBytes = kStepWords * kAmxSide * 4;
    const int64_t share = fetches ? CeilDiv(kStepBytes / 2, CeilDiv(rows.size(), kAmxSide)) : 0;
    for (int64_t slice = 0; slice < slices_; ++slice) {
      const Range steps = Range{0, steps_}.Part(slice, slices_, 1);
      const std::byte* const b =
          reinterpret_cast<const std::byte*>(strip) + steps.begin * kStepBytes;
      AmxRun run = {.a = reinterpret_cast<const std::byte*>(a + steps.begin * kStepWords),
                    .a_pitch = 4 * a_words_,
                    .b = b,
                    .b_pitch = 4 * kAmxSide,
                    .b_apart = 64,
                    .steps = steps.size(),
                    .fetch = reinterpret_cast<uintptr_t>(b) + steps.size() * kStepBytes,
                    .fetch_step = share,
                    .fetch_apart = steps.size() * kStepBytes / 2};
      const int64_t rows_a_step = std::max<int64_t>(4, CeilDiv(kAmxSide, run.steps));
      const auto beside = [&] { FinishRows(unfinished, rows_a_step); };
      for (int64_t i = rows.begin; i < rows.end; i += kAmxSide) {
        const Range some = rows.From(i, kAmxSide);
        float* const partial = sums + kSquare + (i - rows.begin) * kAmxSide;
        float* to = partial;
        ResultBlock results;
        if (slice + 1 == slices_) {
          to = sums;
          results = ResultsOf(product, some, columns, to, kAmxSide);
          for (int64_t row = 0; row < some.size(); ++row)
            __builtin_prefetch(results.out + row * 2 * matmul_.n, 1);
        }
        if (some.size() > 16) {
          AddSquare<2>(run, slice > 0 ? partial : nullptr, to, beside);
        } else {
          AddSquare<1>(run, slice > 0 ? partial : nullptr, to, beside);
        }
        unfinished = results;
        run.a += kAmxSide * run.a_pitch;
        run.fetch += share * run.steps;
      }
    }
  }

  template <int kBlocks, class Work>
  static void AddSquare(const AmxRun& run, const float* from, float* to, Work beside) {
    from ? LoadAmxSums<kBlocks, 2>(from) : ZeroAmxSums();
    AddAmxProducts<AmxElements::kBf16, kBlocks, 2>(run, beside);
    StoreAmxSums<kBlocks, 2>(to);
  }

  const int threads_;
  const bool packs_a_;
  const int64_t steps_, slices_;
  const int64_t blocks_, parts_;  // of rows, and of columns
  const int64_t height_;
  const int64_t a_words_, strip_words_;
};

std::vector<int64_t> AmxHeights() { return {32, 64, 128, 192, 256, 512, 1024}; }
std::vector<int64_t> AmxWidths() { return {32, 64, 128, 256}; }

class AmxFamily final : public Family {
 public:
  AmxFamily() : Family("amx", Backend::kCpu) {}

  absl::Status Supports(const Problem& problem, const DeviceInfo& device) const override {
    if (!HasAmx(device)) return Need(false, "it needs Intel's AMX");
    const int64_t k = MatmulOf(problem).k;
    return Need(problem.dtype() == DType::kBf16 && k > 0 && k <= 65536,
                "it takes bf16, with K from 1 to 65536");
  }

  Space SpaceFor(const Problem& problem, const DeviceInfo& device) const override {
    const Matmul& p = MatmulOf(problem);
    Space space(name());
    AddBlockSize(space, "mc", AmxHeights(), p.m);
    AddBlockSize(space, "nc", AmxWidths(), p.n);
    AddBlockSize(space, "kc", {256, 512, 1024, 2048, 4096}, p.k);
    return space.Parameter("pack", {"b", "ab"})
        .Parameter("threads", ThreadChoices(problem, device))
        .Require("A is packed unless it is untransposed, with M a multiple of 16 and K of 32",
                 [can = !p.transpose_a && p.m % 16 == 0 && p.k % 32 == 0](const Config& c) {
                   return can || c.word("pack") == "ab";
                 })
        .Require("the two blocks are at most 8 MiB",
                 [k = p.k](const Config& c) { return (c["mc"] + c["nc"]) * k * 2 <= 8 << 20; });
  }

  std::vector<Config> Suggest(const Problem& problem, const DeviceInfo& device) const override {
    const Matmul& p = MatmulOf(problem);
    const int threads = DefaultThreads(problem, device);
    // A's block has half of the L2 cache. Threads that shared one would each pack it.
    const int64_t fitting = device.l2_bytes / 4 / p.k;
    const int64_t even =
        std::max<int64_t>(128, std::lround(p.m / std::sqrt(CeilDiv(threads, p.batch))));
    const int64_t mc = SizeUpTo(AmxHeights(), std::min(fitting, even));
    const int64_t nc = SizeUpTo(
        AmxWidths(), std::min(fitting / 4, p.batch * CeilDiv(p.m, mc) * p.n / (4 * threads)));
    const Config first(name(),
                       {{"mc", mc}, {"nc", nc}, {"kc", 512}, {"pack", "ab"}, {"threads", threads}});
    return {first, Config(first).Set("kc", 4096), Config(first).Set("pack", "b"),
            Config(first).Set("mc", mc / 2), Config(first).Set("mc", 2 * mc)};
  }

  Shape Tile(const Config& c) const override { return {kAmxSide, kAmxSide, c["kc"]}; }

  absl::StatusOr<std::unique_ptr<Plan>> MakePlan(const Problem& problem, const Config& config,
                                                 Device& device) const override {
    return CpuPlan::Make<AmxPlan>(device, problem, config);
  }
};

}  // namespace

std::unique_ptr<Family> MakeAmxFamily() { return std::make_unique<AmxFamily>(); }

}  // namespace hone::cpu
