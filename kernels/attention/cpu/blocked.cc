// The `blocked` family: attention with an online softmax, on the tiles of a product.
//
// A task takes a block of one head's queries through the keys, a block at a time. Everything is
// turned round so that a lane is a query, which spares the softmax any sum across lanes: scores are
// K times the transpose of Q, and the sums are the transpose of V times the weights. The queries
// are in panels as wide as a tile, and one panel's scores stay in the L1 cache.

#include "kernels/attention/cpu/attention_plan.h"
#include "kernels/backends/cpu/tile_kernels.h"

namespace hone::cpu {
namespace {

// The tallest tile of that many vectors, but no taller than divides common sizes well.
int64_t TileRows(const TileKernels& tiles, int64_t vectors) {
  int64_t rows = 8;
  while (rows > 0 && !tiles.Find(rows, vectors)) --rows;
  return rows;
}

class BlockedAttentionPlan final : public AttentionPlan {
 public:
  BlockedAttentionPlan(const Problem& problem, const Config& c)
      : AttentionPlan(problem, c),
        floats_(PackKernelsFor(IsaOf(c), DType::kF32)),
        tiles_(TileKernelsFor(IsaOf(c))),
        width_(c["vectors"] * tiles_.lanes),
        blocks_(CeilDiv(a_.queries, RoundUp(c["queries"], width_))),
        panels_(CeilDiv(CeilDiv(a_.queries, width_), blocks_)),
        keys_(std::max<int64_t>(
            1, CeilDiv(a_.keys, std::max<int64_t>(1, CeilDiv(a_.keys, c["keys"]))))),
        // An odd number of lines keeps the rows in different sets of the cache.
        key_pitch_(RoundUp(keys_, kWidestVector) + 16),
        depth_pitch_(RoundUp(std::max(a_.depth, a_.value_depth), kWidestVector) + 16) {}

  std::string Fingerprint() const override {
    return FingerprintOf(kernels_.weigh_panel, width_, blocks_, keys_, threads_);
  }

 private:
  // A thread's scratch. Each of its panels has Q, the sums, the tops and the totals.
  struct Own {
    float *panels, *scores, *k, *v, *rows, *mask;
    int64_t floats;
  };
  struct Task {
    const Operands& operands;
    int64_t b, h, length;
    Own own;
  };

  int64_t panel_floats() const { return (a_.depth + a_.value_depth + 2) * width_; }

  Own OwnAt(float* scratch) const {
    int64_t used = 0;
    const auto take = [&](int64_t floats) {
      const int64_t at = std::exchange(used, used + RoundUp(floats, 16));
      return scratch ? scratch + at : nullptr;
    };
    return {take(panels_ * panel_floats()),
            take(keys_ * width_),
            take(keys_ * depth_pitch_),
            take(a_.value_depth * key_pitch_),
            take(width_ * std::max(key_pitch_, depth_pitch_)),
            take(keys_ * width_),
            used};
  }

  Needs needs() const override { return {threads_, OwnAt(nullptr).floats}; }

  void Execute(const Operands& operands, const Workspace& workspace) const override {
    workspace.For(a_.batch * a_.heads * blocks_, [&](int64_t item, int thread) {
      const int64_t b = item / blocks_ / a_.heads;
      const Task task = {operands, b, item / blocks_ % a_.heads, LengthOf(operands, b),
                         OwnAt(workspace.own(thread))};
      // Under the causal rule the last block has most work, so it goes first.
      Attend(task, Range{0, a_.queries}.Part(blocks_ - 1 - item % blocks_, blocks_, width_));
    });
  }

  // The last panel has only the vectors that it needs.
  QueryPanel PanelAt(const Task& task, Range block, Range queries) const {
    float* const first = task.own.panels + (queries.begin - block.begin) / width_ * panel_floats();
    const int64_t width = RoundUp(queries.size(), tiles_.lanes);
    return {width, first, first + width, first + 2 * width, a_.value_depth};
  }
  static float* QueriesOf(const QueryPanel& p) { return p.sums + p.value_depth * p.width; }

  void Attend(const Task& task, Range block) const {
    const auto each_panel = [&](const auto& work) {
      for (int64_t i = block.begin; i < block.end; i += width_)
        work(block.From(i, width_), PanelAt(task, block, block.From(i, width_)));
    };
    each_panel([&](Range queries, const QueryPanel& p) { Start(task, queries, p); });
    const Range seen = {0, a_.EndOfKeys(block.end - 1, task.length)};
    for (int64_t j = 0; j < seen.end; j += keys_) {
      const Range keys = seen.From(j, keys_);
      const int64_t key_head = task.h / a_.group();
      const std::byte* const k = RowOf(task.operands.inputs[1], a_.k, task.b, key_head, j);
      const std::byte* const v = RowOf(task.operands.inputs[2], a_.v, task.b, key_head, j);
      pack_.rows({k, keys.size(), a_.depth, true, a_.k.row}, task.own.k, depth_pitch_);
      pack_.rows({v, a_.value_depth, keys.size(), false, a_.v.row}, task.own.v, key_pitch_);
      each_panel([&](Range queries, const QueryPanel& p) {
        const int64_t end = std::min(keys.end, a_.EndOfKeys(queries.end - 1, task.length));
        if (end > j) AddKeys(task, queries, {j, end}, p);
      });
    }
    each_panel([&](Range queries, const QueryPanel& p) { Store(task, queries, p); });
  }

  void Start(const Task& task, Range queries, const QueryPanel& p) const {
    float* const q = QueriesOf(p);
    std::fill_n(p.tops, p.width, -HUGE_VALF);
    std::fill(p.totals, queries.size() < p.width ? q + a_.depth * p.width : q, 0.0f);
    pack_.panels({RowOf(task.operands.inputs[0], a_.q, task.b, task.h, queries.begin),
                  queries.size(), a_.depth, true, a_.q.row},
                 p.width, q, 0);
    kernels_.scale(q, a_.depth * p.width, static_cast<float>(a_.scale));
  }

  // `tile` has the operands of the first tile, of `rows` in all.
  void Multiply(TileOperands tile, int64_t rows) const {
    const int64_t vectors = tile.b_stride / tiles_.lanes, most = TileRows(tiles_, vectors);
    tile.partial_stride = tile.out_stride = tile.b_stride;
    tile.last_lanes = tiles_.lanes;
    for (int64_t height = 0; rows > 0; rows -= height) {
      // A tile with very few rows waits on latency, so the last two are evened out.
      height = rows <= most ? rows : std::min(most, (rows + 1) / 2);
      tiles_.Find(height, vectors)(tile);
      tile.a += height * tile.a_stride;
      tile.out += height * tile.out_stride;
      if (tile.partial) tile.partial = tile.out;
    }
  }

  void AddKeys(const Task& task, Range queries, Range keys, const QueryPanel& p) const {
    const Own& own = task.own;
    Multiply({.a = own.k,
              .a_stride = depth_pitch_,
              .b = QueriesOf(p),
              .b_stride = p.width,
              .depth = a_.depth,
              .out = own.scores},
             keys.size());
    if (a_.mask) {
      const int64_t pitch = a_.mask_strides.row ? key_pitch_ : 0;
      for (int64_t i = 0; i < (pitch ? queries.size() : 1); ++i)
        ReadMask(task.operands, task.b, task.h, queries.begin + i, keys, own.rows + i * pitch);
      if (queries.size() < p.width) std::fill_n(own.mask, keys.size() * p.width, 0.0f);
      floats_.panels(
          {reinterpret_cast<std::byte*>(own.rows), queries.size(), keys.size(), true, pitch},
          p.width, own.mask, 0);
      kernels_.add_mask(own.scores, own.mask, keys.size() * p.width, a_.mask_is_bool);
    }
    // Past the first query's keys, each key is hidden from one more query.
    const int64_t offset = a_.offset.value_or(task.length - a_.queries);
    for (int64_t j = std::max(keys.begin, a_.EndOfKeys(queries.begin, task.length)); j < keys.end;
         ++j)
      std::fill_n(own.scores + (j - keys.begin) * p.width, j - offset - queries.begin, -HUGE_VALF);
    kernels_.weigh_panel(p, own.scores, keys.size());
    Multiply({.a = own.v,
              .a_stride = key_pitch_,
              .b = own.scores,
              .b_stride = p.width,
              .depth = keys.size(),
              .partial = p.sums,
              .out = p.sums},
             a_.value_depth);
  }

  void Store(const Task& task, Range queries, const QueryPanel& p) const {
    floats_.rows(
        {reinterpret_cast<std::byte*>(p.sums), queries.size(), a_.value_depth, false, p.width},
        task.own.rows, depth_pitch_);
    for (int64_t i = 0; i < queries.size(); ++i) {
      kernels_.finish(task.own.rows + i * depth_pitch_, p.totals[i], a_.value_depth,
                      RowOf(task.operands.outputs[0], a_.y, task.b, task.h, queries.begin + i));
    }
  }

  const PackKernels floats_;
  const TileKernels tiles_;
  const int64_t width_;            // of a panel
  const int64_t blocks_, panels_;  // in a head, and in a block
  const int64_t keys_;             // in a block
  const int64_t key_pitch_, depth_pitch_;
};

class BlockedAttention final : public Family {
 public:
  BlockedAttention() : Family("blocked", Backend::kCpu) {}

  Space SpaceFor(const Problem& problem, const DeviceInfo& device) const override {
    const Attention& a = AttentionOf(problem);
    const std::vector<Value> isas = IsaChoices(device);
    std::vector<Value> widths = {1, 2, 3};
    if (TileRows(TileKernelsFor(IsaNamed(isas[0].word)), 4) > 0) widths.emplace_back(4);
    Space space(name());
    space.Parameter("isa", isas).Parameter("vectors", std::move(widths));
    AddBlockSize(space, "queries", {64, 128, 256, 512}, a.queries);
    AddBlockSize(space, "keys", {32, 64, 128, 256, 512}, a.keys);
    return space.Parameter("threads", ThreadChoices(problem, device))
        .Require("the tile fits the registers", [](const Config& c) {
          return TileRows(TileKernelsFor(IsaOf(c)), c["vectors"]) > 0;
        });
  }

  std::vector<Config> Suggest(const Problem& problem, const DeviceInfo& device) const override {
    const Attention& a = AttentionOf(problem);
    const Value isa = IsaChoices(device).front();
    const TileKernels tiles = TileKernelsFor(IsaNamed(isa.word));
    const int64_t threads = DefaultThreads(problem, device),
                  vectors = TileRows(tiles, 4) >= 4 ? 4 : 2;
    const int64_t queries =
        SizeUpTo({64, 128, 256, 512}, a.batch * a.heads * a.queries / (4 * threads));
    const Config first(name(), {{"isa", isa},
                                {"vectors", vectors},
                                {"queries", queries},
                                {"keys", vectors * tiles.lanes >= 64 ? 64 : 128},
                                {"threads", threads}});
    return {first, Config(first).Set("keys", 2 * first["keys"]),
            Config(first).Set("vectors", 3).Set("keys", 128),
            Config(first).Set("queries", queries / 2)};
  }

  Shape Tile(const Config& c) const override { return {c["queries"], c["keys"]}; }

  absl::StatusOr<std::unique_ptr<Plan>> MakePlan(const Problem& problem, const Config& config,
                                                 Device& device) const override {
    return CpuPlan::Make<BlockedAttentionPlan>(device, problem, config);
  }
};

}  // namespace

std::unique_ptr<Family> MakeBlockedAttention() { return std::make_unique<BlockedAttention>(); }

}  // namespace hone::cpu
