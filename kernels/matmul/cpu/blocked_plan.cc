#include "kernels/matmul/cpu/blocked_plan.h"

#include <algorithm>
#include <utility>

namespace hone::cpu {
namespace {

// Sums in scratch take about this many floats at most.
constexpr int64_t kMaxSums = 1 << 20;

constexpr int64_t kPanelPrefetchBytes = 512;

// Enough that starting a task costs little beside it.
constexpr double kTaskFlops = 1e6;

// The rows that a step of at most `step` takes. A tile with very few rows waits on latency, so the
// last two steps even themselves out.
int64_t NextRows(int64_t left, int64_t step, int64_t mr) {
  if (left <= step) return left;
  return left - step < mr ? step - (mr - (left - step)) / 2 : step;
}

// The rows of the grid of `threads` whose cells are closest to squares.
int64_t GridRows(const Matmul& p, int64_t threads) {
  const auto edge = [&](int64_t rows) { return CeilDiv(p.m, rows) + CeilDiv(p.n, threads / rows); };
  int64_t best = 1;
  for (int64_t rows = 2; rows <= threads; ++rows) {
    if (threads % rows == 0 && edge(rows) < edge(best)) best = rows;
  }
  return best;
}

}  // namespace

BlockedPlan::BlockedPlan(const Problem& problem, const Blocking& blocking)
    : MatmulPlan(problem, blocking.isa), by_(blocking), tiles_(TileKernelsFor(blocking.isa)) {
  const Matmul& p = matmul_;
  if (by_.split == Split::kM) row_parts_ = by_.threads;
  if (by_.split == Split::kN) column_parts_ = by_.threads;
  if (by_.split == Split::kK) depth_parts_ = by_.threads;
  if (by_.split == Split::kGrid) {
    row_parts_ = GridRows(p, by_.threads);
    column_parts_ = by_.threads / row_parts_;
  }

  // With no B to pack again, more tasks cost nothing, and let a thread that is ahead help the
  // others.
  if (by_.split == Split::kM && !by_.pack_b && by_.threads > 1) {
    row_parts_ *= std::clamp<int64_t>(problem.flops() / p.batch / kTaskFlops / by_.threads, 1, 8);
  }

  // Blocks are evened out, so that the last is not a sliver.
  const int64_t panels = CeilDiv(p.n, by_.nr);
  const int64_t most_panels = CeilDiv(by_.nc, by_.nr);
  column_parts_ = std::min(panels, RoundUp(CeilDiv(panels, most_panels), column_parts_));
  nc_ = CeilDiv(panels, column_parts_) * by_.nr;
  edge_ = {p.n - p.n % by_.nr, p.n};
  edge_vectors_ = CeilDiv(edge_.size(), tiles_.lanes);
  const int64_t depth = std::max<int64_t>(1, CeilDiv(p.k, depth_parts_));
  kc_ = RoundUp(CeilDiv(depth, CeilDiv(depth, by_.kc)), 16);

  sums_in_output_ = problem.dtype() == DType::kF32 && (tiles_.masks || p.n % tiles_.lanes == 0);
  if (!sums_in_output_ && p.k > kc_ && depth_parts_ == 1) {
    row_parts_ = RoundUp(CeilDiv(p.m, kMaxSums / nc_), row_parts_);
    sums_floats_ = CeilDiv(CeilDiv(p.m, by_.mr), row_parts_) * by_.mr * nc_;
  }

  // A transposed A is packed in rows long enough to use whole cache lines.
  a_rows_ = p.transpose_a ? RoundUp(96, by_.mc * by_.mr) : by_.mc * by_.mr;
  // An odd number of cache lines between rows, and between panels, spreads them over the cache.
  a_stride_ = RoundUp(kc_, 64) + 16;
  panel_floats_ = RoundUp(Words(kc_) * by_.nr, 32) + 16;
  tile_floats_ = RoundUp(by_.mr * by_.nr, 16);
  a_floats_ = by_.pack_a ? a_rows_ * a_stride_ : 0;
  b_floats_ = (by_.pack_b ? nc_ / by_.nr : 1) * panel_floats_;
}

std::string BlockedPlan::Fingerprint() const {
  return FingerprintOf(tiles_.Find(by_.mr, by_.vectors), by_.threads, row_parts_, column_parts_,
                       depth_parts_, by_.split == Split::kShared, by_.mc, kc_, by_.pack_a,
                       by_.pack_b, by_.packs_late, static_cast<int>(by_.prefetch));
}

Needs BlockedPlan::needs() const {
  const int64_t own = tile_floats_ + a_floats_;
  if (by_.split == Split::kShared) return {by_.threads, own, b_floats_ + sums_floats_};
  return {by_.threads, own + b_floats_ + sums_floats_,
          depth_parts_ > 1 ? depth_parts_ * SplitFloats(matmul_) : 0};
}

Plan::Preparation BlockedPlan::preparation() const {
  const Matmul& p = matmul_;
  if (!p.constant_b || !by_.pack_b || p.k == 0) return {};
  return {FingerprintOf(pack_.panels, p.b_matrices, p.n, p.k, p.transpose_b, by_.nr),
          p.b_matrices * PreparedFloats() * 4};
}

void BlockedPlan::Pack(const Operands& operands, float* to, const Workspace& workspace) const {
  const Matmul& p = matmul_;
  const int64_t panel_stride = Words(p.k) * by_.nr;
  workspace.For(p.b_matrices * column_parts_, [&](int64_t item, int) {
    const int64_t matrix = item / column_parts_;
    const Range columns = Range{0, p.n}.Part(item % column_parts_, column_parts_, by_.nr);
    const std::byte* b = operands.inputs[1]->host_data() + matrix * p.k * p.n * element_bytes_;
    pack_.panels(BlockOfB(b, columns, {0, p.k}), by_.nr,
                 to + matrix * PreparedFloats() + columns.begin / by_.nr * panel_stride,
                 panel_stride);
  });
}

void BlockedPlan::Execute(const Operands& operands, const Workspace& workspace) const {
  if (by_.split == Split::kShared) return ExecuteShared(operands, workspace);
  const Matmul& p = matmul_;
  const int64_t tasks = depth_parts_ * row_parts_ * column_parts_;
  workspace.For(p.batch * tasks, [&](int64_t item, int thread) {
    int64_t index = item;
    int64_t part = 0;
    Range rows = {0, p.m};
    Range columns = {0, p.n};
    // Beside a tiny product, these divisions take long.
    if (tasks > 1) {
      index = item / tasks;
      part = item % tasks / (row_parts_ * column_parts_);
      rows = rows.Part(item / column_parts_ % row_parts_, row_parts_, by_.mr);
      columns = columns.Part(item % column_parts_, column_parts_, by_.nr);
    }
    if (rows.size() == 0) return;
    float* own = workspace.own(thread);
    float* b_scratch = own + tile_floats_ + a_floats_;
    Task task = MakeTask(operands, index, rows, columns, b_scratch + b_floats_);
    if (depth_parts_ > 1) {
      task.depth = task.depth.Part(part, depth_parts_, 16);
      task.sums_stride = SplitRow(p);
      task.sums =
          workspace.shared() + part * SplitFloats(p) + index * p.m * SplitRow(p) + columns.begin;
    }
    // An empty sum still takes one step, to write its zeros.
    int64_t k = task.depth.begin;
    do {
      const Range depth = task.depth.From(k, kc_);
      MultiplyBlock(task, depth, LoadPanels(task, depth, b_scratch), own);
    } while ((k += kc_) < task.depth.end);
  });
  if (depth_parts_ > 1) MergeParts(operands, workspace);
}

void BlockedPlan::ExecuteShared(const Operands& operands, const Workspace& workspace) const {
  const Matmul& p = matmul_;
  float* b_scratch = workspace.shared();
  for (int64_t block = 0; block < p.batch * row_parts_ * column_parts_; ++block) {
    const Range rows = Range{0, p.m}.Part(block / column_parts_ % row_parts_, row_parts_, by_.mr);
    const Range columns = Range{0, p.n}.Part(block % column_parts_, column_parts_, by_.nr);
    const Task whole = MakeTask(operands, block / (row_parts_ * column_parts_), rows, columns,
                                b_scratch + b_floats_);
    const int64_t items =
        std::min(CeilDiv(rows.size(), by_.mr),
                 RoundUp(std::min<int64_t>(CeilDiv(rows.size(), 8 * by_.mr), 32 * by_.threads),
                         by_.threads));
    int64_t k = 0;
    do {
      const Range depth = whole.depth.From(k, kc_);
      Panels panels = {b_scratch, panel_floats_, by_.nr, nullptr};
      if (whole.prepared != nullptr) {
        panels = LoadPanels(whole, depth, nullptr);
      } else {
        workspace.For(by_.threads, [&](int64_t item, int) {
          Task part = whole;
          part.columns = columns.Part(item, by_.threads, by_.nr);
          const int64_t first_panel = (part.columns.begin - columns.begin) / by_.nr;
          LoadPanels(part, depth, b_scratch + first_panel * panel_floats_);
        });
      }
      workspace.For(items, [&](int64_t item, int thread) {
        Task part = whole;
        part.rows = rows.Part(item, items, by_.mr);
        part.sums += (part.rows.begin - rows.begin) * part.sums_stride;
        MultiplyBlock(part, depth, panels, workspace.own(thread));
      });
    } while ((k += kc_) < p.k);
  }
}

void BlockedPlan::MergeParts(const Operands& operands, const Workspace& workspace) const {
  const Matmul& p = matmul_;
  workspace.For(p.batch * depth_parts_, [&](int64_t item, int) {
    const int64_t index = item / depth_parts_;
    const Product product = ProductAt(operands, index);
    const Range rows = Range{0, p.m}.Part(item % depth_parts_, depth_parts_, 1);
    for (int64_t i = rows.begin; i < rows.end; ++i) {
      float* sums = workspace.shared() + (index * p.m + i) * SplitRow(p);
      results_.merge(sums, p.n, depth_parts_, SplitFloats(p));
      Finish(ResultsOf(product, {i, i + 1}, {0, p.n}, sums, 0));
    }
  });
}

BlockedPlan::Task BlockedPlan::MakeTask(const Operands& operands, int64_t index, Range rows,
                                        Range columns, float* sums) const {
  Task task = {ProductAt(operands, index), nullptr, rows, columns, {0, matmul_.k}, sums,
               sums_floats_ > 0 ? nc_ : 0};
  if (operands.prepared != nullptr) {
    task.prepared = reinterpret_cast<const float*>(operands.prepared->host_data()) +
                    task.product.b_index * PreparedFloats();
  }
  if (sums_in_output_) {
    task.sums = reinterpret_cast<float*>(task.product.out) + rows.begin * matmul_.n + columns.begin;
    task.sums_stride = matmul_.n;
  }
  return task;
}

BlockedPlan::Panels BlockedPlan::LoadPanels(const Task& task, Range depth, float* scratch) const {
  const int64_t nr = by_.nr;
  if (task.prepared != nullptr) {
    const int64_t stride = Words(matmul_.k) * nr;
    return {task.prepared + task.columns.begin / nr * stride + Words(depth.begin) * nr, stride, nr,
            nullptr};
  }
  const SourceBlock block = BlockOfB(task.product.b, task.columns, depth);
  const bool has_edge = task.columns.end > edge_.begin;
  if (by_.pack_b) {
    if (!by_.packs_late) {
      pack_.panels(block, nr, scratch, panel_floats_);
      return {scratch, panel_floats_, nr, nullptr};
    }
    if (has_edge) {
      pack_.panels(BlockOfB(task.product.b, edge_, depth), nr,
                   scratch + task.columns.size() / nr * panel_floats_, 0);
    }
    return {scratch, panel_floats_, nr, nullptr, reinterpret_cast<const float*>(block.data)};
  }
  // A last vector that is not whole would read past the end of B.
  const bool is_ragged = has_edge && edge_.size() != edge_vectors_ * tiles_.lanes;
  if (is_ragged) pack_.panels(BlockOfB(task.product.b, edge_, depth), nr, scratch, 0);
  return {reinterpret_cast<const float*>(block.data), nr, matmul_.n, is_ragged ? scratch : nullptr};
}

SourceBlock BlockedPlan::PreparedBlock(const Task& task, Range depth) const {
  const Panels panels = LoadPanels(task, depth, nullptr);
  const int64_t elements_per_word = 4 / element_bytes_;
  return {.data = reinterpret_cast<const std::byte*>(panels.data),
          .extent = CeilDiv(task.columns.size(), by_.nr),
          .depth = Words(depth.size()) * by_.nr * elements_per_word,
          .along_k = true,
          .stride = panels.panel_stride * elements_per_word};
}

SourceBlock BlockedPlan::NextBlock(Task task, Range depth) const {
  if (depth.end < task.depth.end) {
    depth = task.depth.From(depth.end, kc_);
  } else {
    // A thread takes its tasks in order, so the next one usually has the columns that follow.
    task.columns = Range{0, matmul_.n}.From(task.columns.end, nc_);
    depth = task.depth.From(task.depth.begin, kc_);
    if (task.columns.size() == 0) return {};
  }
  return task.prepared != nullptr ? PreparedBlock(task, depth)
                                  : BlockOfB(task.product.b, task.columns, depth);
}

Lookahead BlockedPlan::LookAt(const SourceBlock& next, const Task& task, Range rows,
                              Range depth) const {
  const int64_t tiles = CeilDiv(rows.size(), by_.mr) * CeilDiv(task.columns.size(), by_.nr);
  return Lookahead(next, element_bytes_, tiles, Words(depth.size()));
}

void BlockedPlan::MultiplyBlock(const Task& task, Range depth, const Panels& panels,
                                float* own) const {
  float* packed = own + tile_floats_;
  Lookahead ahead;
  if (by_.prefetch == Prefetch::kB) ahead = LookAt(NextBlock(task, depth), task, task.rows, depth);
  for (Range rows = {0, task.rows.begin}; rows.end < task.rows.end;) {
    rows = {rows.end, rows.end + NextRows(task.rows.end - rows.end, a_rows_, by_.mr)};
    const SourceBlock block = BlockOfA(task.product.a, rows, depth);
    if (by_.pack_a) pack_.rows(block, packed, a_stride_);
    if (by_.prefetch == Prefetch::kA && rows.end < task.rows.end) {
      ahead = LookAt(BlockOfA(task.product.a, task.rows.From(rows.end, a_rows_), depth), task, rows,
                     depth);
    }
    const float* a = by_.pack_a ? packed : reinterpret_cast<const float*>(block.data);
    TileOperands tile = {.a_stride = by_.pack_a ? a_stride_ : Words(block.stride),
                         .depth = Words(depth.size())};
    for (Range some = {0, rows.begin}; some.end < rows.end;) {
      some = {some.end, some.end + NextRows(rows.end - some.end, by_.mc * by_.mr, by_.mr)};
      tile.a = a + (some.begin - rows.begin) * tile.a_stride;
      MultiplyRows(task, some, depth, panels, tile, ahead, own);
    }
  }
}

// `tile` holds what is the same for every tile, and the first row of A. It is not copied, since a
// wide load of fields just written would wait for all of the last tile's stores.
void BlockedPlan::MultiplyRows(const Task& task, Range rows, Range depth, const Panels& panels,
                               TileOperands& tile, Lookahead& ahead, float* own) const {
  const int64_t mr = by_.mr;
  const int64_t nr = by_.nr;
  const bool is_first = depth.begin == task.depth.begin;
  const bool is_last = depth.end == task.depth.end && depth_parts_ == 1;
  const float* const a = tile.a;
  const float* panel = panels.data;
  // Tiles are whole up to here; the last two may be evened out.
  const int64_t whole_end = rows.size() == by_.mc * mr ? rows.end : rows.end - mr;
  tile.partial_stride = task.sums_stride;
  for (int64_t j = task.columns.begin; j < task.columns.end;
       j += nr, panel += panels.panel_stride) {
    const Range columns = task.columns.From(j, nr);
    const bool is_whole = columns.size() == nr;
    const int64_t vectors = is_whole ? by_.vectors : edge_vectors_;
    const bool copied = !is_whole && panels.ragged != nullptr;
    tile.b = copied ? panels.ragged : panel;
    tile.b_stride = copied ? nr : panels.row_stride;
    tile.last_lanes = columns.size() - (vectors - 1) * tiles_.lanes;
    const bool needs_epilogue =
        is_last && !(sums_are_results_ && (tiles_.masks || tile.last_lanes == tiles_.lanes));
    for (int64_t i = rows.begin, height = 0; i < rows.end; i += height) {
      height = NextRows(rows.end - i, mr, mr);
      float* sums = task.sums + (i - task.rows.begin) * task.sums_stride + (j - task.columns.begin);
      tile.a = a + (i - rows.begin) * tile.a_stride;
      tile.partial = is_first ? nullptr : sums;
      if (needs_epilogue) {
        tile.out = own;
        tile.out_stride = nr;
      } else if (is_last) {
        tile.out = reinterpret_cast<float*>(task.product.out) + i * matmul_.n + j;
        tile.out_stride = matmul_.n;
      } else {
        tile.out = sums;
        tile.out_stride = task.sums_stride;
      }
      if (by_.prefetch == Prefetch::kPanel) {
        tile.prefetch = reinterpret_cast<uintptr_t>(tile.b) + kPanelPrefetchBytes;
        tile.prefetch_step = tile.b_stride * 4;
        tile.wide = true;
      } else {
        ahead.Assign(tile);
      }
      const TileKernels::Kernel kernel = tiles_.Find(height, vectors);
      if (panels.unpacked != nullptr && i == task.rows.begin && is_whole) {
        tile.copy = const_cast<float*>(panel);
        tile.b = panels.unpacked + (j - task.columns.begin);
        tile.b_stride = matmul_.n;
        kernel(tile);
        tile.b = std::exchange(tile.copy, nullptr);
        tile.b_stride = nr;
      } else {
        kernel(tile);
      }
      // With a short k the decisions above are a tenth of the work, so like tiles skip them.
      const bool repeats = !needs_epilogue && height == mr && by_.prefetch == Prefetch::kNone;
      for (; repeats && i + 2 * mr <= whole_end; i += mr) {
        tile.a += mr * tile.a_stride;
        tile.out += mr * tile.out_stride;
        if (!is_first) tile.partial += mr * tile.partial_stride;
        kernel(tile);
      }
      if (needs_epilogue) Finish(ResultsOf(task.product, {i, i + height}, columns, own, nr));
    }
  }
}

}  // namespace hone::cpu
