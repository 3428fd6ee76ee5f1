#include "kernels/matmul/quantized/cpu/panel_plan.h"

#include <bit>

#include "kernels/backends/cpu/amx.h"
#include "kernels/matmul/quantized/cpu/panel_packing.h"

namespace hone::cpu {
namespace {

constexpr int64_t kLine = 64;

// So that a thread that is held up delays little.
constexpr int64_t kItemsAThread = 32;

TileFormat FormatOf(const Problem& problem, const PanelTileKernels& kernels, bool in_place) {
  const Matmul& p = MatmulOf(problem);
  const Quantized& q = *p.quantized;
  int64_t span = std::min(q.group, kMostExactTerms);
  while (q.groups > 1 && q.group % span != 0) span -= kStepDepth;
  const int64_t depth = RoundUp(p.k, kStepDepth);
  // An odd number of lines keeps the rows in different sets of the cache.
  const int64_t lines = CeilDiv(depth * kernels.size_of_a, kLine) | 1;
  return {.depth = depth,
          .span = span,
          .spans = CeilDiv(p.k, span),
          .group = q.group,
          .groups = q.groups,
          .zero_offset = q.zero_offset() - kernels.code_shift,
          .zero_of_a = q.a ? q.a->zero_point - (in_place ? 0 : LowestOf(problem.dtype()) + 128) : 0,
          .a_pitch = in_place ? p.k : lines * kLine,
          .out_pitch = p.n};
}

// A slice fetches only as much of the next as its own size, so all should be alike.
PanelLoops WithEvenSlices(PanelLoops loops, const Matmul& p) {
  const int64_t step = IsAmx(loops.dot) ? kLine : kStepDepth;
  const int64_t unit = p.quantized->group <= loops.depth ? p.quantized->group : step;
  if (p.k > 0) loops.depth = RoundUp(CeilDiv(p.k, CeilDiv(p.k, loops.depth)), unit);
  return loops;
}

// A block's tiles, which differ by at most one row, or for AMX by one block of 16.
struct Tiles {
  Tiles(Range block, const PanelLoops& loops)
      : height(block.size()),
        unit(IsAmx(loops.dot) ? 16 : 1),
        count(static_cast<int>(CeilDiv(height, loops.rows))),
        units(static_cast<int>(IsAmx(loops.dot) ? CeilDiv(height, 16) : height) / count),
        taller(static_cast<int>(IsAmx(loops.dot) ? CeilDiv(height, 16) : height) % count) {}

  // From the block's first row.
  Range operator[](int i) const {
    return {(i * units + std::min(i, taller)) * unit,
            std::min(height, ((i + 1) * units + std::min(i + 1, taller)) * unit)};
  }

  int64_t height, unit;
  int count, units, taller;
};

// Halves the f32 scales if f16 holds them all exactly, as it does those of most quantised models.
bool NarrowScales(std::byte* scales, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    std::byte half[2];
    const double scale = LoadElement(DType::kF32, scales, i);
    StoreElement(DType::kF16, scale, half, 0);
    if (LoadElement(DType::kF16, half, 0) != scale) return false;
  }
  for (int64_t i = 0; i < count; ++i)
    StoreElement(DType::kF16, LoadElement(DType::kF32, scales, i), scales, i);
  return true;
}

}  // namespace

PanelPlan::PanelPlan(const Problem& problem, const PanelLoops& loops)
    : MatmulPlan(problem, loops.isa),
      q_(*matmul_.quantized),
      loops_(WithEvenSlices(loops, matmul_)),
      kernels_(PanelTileKernelsFor(loops.isa, loops.dot, loops.held)),
      bytes_(ByteRowKernelsFor(loops.isa, problem.dtype())),
      stored_(q_.bits == 4 ? Held::kNibbles : Held::kBytes),
      whole_(matmul_, q_.panels),
      format_(FormatOf(problem, kernels_, ReadsAInPlace(loops.dot))),
      strip_panels_(CeilDiv(int64_t{loops.vectors} * kernels_.lanes, kPanelWidth)),
      blocks_(CeilDiv(matmul_.m, RoundUp(loops.height, loops.rows))),
      height_(std::min(matmul_.m, CeilDiv(CeilDiv(matmul_.m, loops.rows), blocks_) * loops.rows)),
      // AMX reads whole blocks of 16 rows.
      rows_bytes_(RoundUp(height_ * (format_.a_pitch + format_.spans * sizeof(SpanOfA)), kLine) +
                  (IsAmx(loops.dot) ? 16 * format_.a_pitch : 0)) {}

Plan::Preparation PanelPlan::preparation() const {
  if (q_.packing == Quantized::Packing::kPanels || matmul_.k == 0) return {};
  // The last byte is the scales' type.
  return {PanelLayout(matmul_) + (ReadsAInPlace(loops_.dot) ? " signed" : ""), whole_.end + 1};
}

std::string PanelPlan::Fingerprint() const {
  return FingerprintOf(kernels_.Find(loops_.rows, std::countr_zero(0U + loops_.vectors)),
                       loops_.rows, loops_.held != stored_, blocks_, loops_.depth, loops_.threads,
                       loops_.shares_a);
}

// With a null `scratch`, only the size means anything.
PanelPlan::Own PanelPlan::OwnAt(float* scratch) const {
  int64_t used = 0;
  const auto take = [&](int64_t bytes) {
    const int64_t at = std::exchange(used, used + RoundUp(bytes, kLine));
    return scratch ? reinterpret_cast<std::byte*>(scratch) + at : nullptr;
  };
  const int64_t sums_bytes = height_ * strip_panels_ * kPanelWidth * 4;
  const int64_t slice = std::min(loops_.depth, format_.depth) / kStepDepth * StepBytes(loops_.held);
  const bool packs = q_.packing != Quantized::Packing::kPanels;
  return {.block = reinterpret_cast<int64_t*>(take(8)),
          .sums = reinterpret_cast<float*>(take(sums_bytes)),
          .carried = reinterpret_cast<float*>(take(sums_bytes)),
          .unpacked = take(loops_.held != stored_ ? strip_panels_ * (slice + kLine) : 0),
          .packed = take(packs ? PanelOffsets(matmul_, strip_panels_).end : 0),
          .rows = loops_.shares_a ? Rows() : RowsAt(take(rows_bytes_), 0),
          .bytes = used};
}

PanelPlan::Rows PanelPlan::RowsAt(std::byte* first, int64_t block) const {
  if (!first) return {};
  std::byte* const a = first + block * rows_bytes_;
  return {a, reinterpret_cast<SpanOfA*>(a + height_ * format_.a_pitch)};
}

Needs PanelPlan::needs() const {
  return {loops_.threads, OwnAt(nullptr).bytes / 4,
          loops_.shares_a ? matmul_.batch * blocks_ * rows_bytes_ / 4 : 0};
}

Range PanelPlan::Block(int64_t index) const {
  return Range{0, matmul_.m}.Part(index % blocks_, blocks_, loops_.rows);
}

void PanelPlan::Pack(const Operands& operands, float* to, const Workspace& workspace) const {
  auto* const packed = reinterpret_cast<std::byte*>(to);
  workspace.For(q_.panels,
                [&](int64_t panel, int) { PackOne(operands, panel, panel, whole_, packed); });
  const bool narrows = matmul_.real == DType::kF32 &&
                       NarrowScales(packed + whole_.scales, q_.panels * kPanelWidth * q_.groups);
  packed[whole_.end] = static_cast<std::byte>(narrows ? DType::kF16 : matmul_.real);
}

void PanelPlan::PackOne(const Operands& operands, int64_t from, int64_t to, const PanelOffsets& at,
                        std::byte* packed) const {
  PackPanel(matmul_, operands, from, to, at, packed);
  if (!ReadsAInPlace(loops_.dot)) return;
  for (std::byte& code : absl::MakeSpan(packed + to * q_.panel_bytes(), q_.panel_bytes()))
    code ^= std::byte{0x80};
}

void PanelPlan::Execute(const Operands& operands, const Workspace& workspace) const {
  const int64_t blocks = matmul_.batch * blocks_;
  auto* const shared = reinterpret_cast<std::byte*>(workspace.shared());
  if (loops_.shares_a) {
    const int64_t tiles = CeilDiv(height_, loops_.rows);
    workspace.For(blocks * tiles, [&](int64_t item, int) {
      const int64_t block = item / tiles;
      Convert(ProductAt(operands, block / blocks_), Block(block), {item % tiles, item % tiles + 1},
              RowsAt(shared, block));
    });
  } else {
    for (int thread = 0; thread < loops_.threads; ++thread)
      *OwnAt(workspace.own(thread)).block = -1;
  }

  const int64_t wanted = loops_.threads > 1 ? kItemsAThread * loops_.threads : 1;
  const int64_t parts = std::min(CeilDiv(q_.panels, strip_panels_), CeilDiv(wanted, blocks));
  workspace.For(blocks * parts, [&](int64_t item, int thread) {
    const int64_t block = item / parts;
    const Product product = ProductAt(operands, block / blocks_);
    const Own own = OwnAt(workspace.own(thread));
    const Rows rows = loops_.shares_a ? RowsAt(shared, block) : own.rows;
    std::optional<AmxRegisters> registers;
    if (IsAmx(loops_.dot)) registers.emplace();
    if (!loops_.shares_a && std::exchange(*own.block, block) != block)
      Convert(product, Block(block), {0, height_}, rows);
    for (Range left = Range{0, q_.panels}.Part(item % parts, parts, strip_panels_);
         left.size() > 0;) {
      const Range panels =
          left.From(left.begin, std::bit_floor<uint64_t>(std::min(left.size(), strip_panels_)));
      Multiply(product, Block(block), rows, panels, StripAt(operands, panels, own), own);
      left.begin = panels.end;
    }
  });
}

void PanelPlan::Convert(const Product& product, Range block, Range tiles, const Rows& to) const {
  const RowFormat format = {matmul_.k, format_.span, format_.zero_offset,
                            q_.a ? static_cast<float>(q_.a->scale) : 1};
  const Tiles all(block, loops_);
  for (int index = tiles.begin; index < std::min<int64_t>(tiles.end, all.count); ++index) {
    const Range tile = all[index];
    for (int64_t row = tile.begin; row < tile.end; ++row) {
      const std::byte* from = product.a + (block.begin + row) * matmul_.k * a_bytes_;
      std::byte* const converted = to.a + row * format_.a_pitch;
      SpanOfA* const spans = to.spans + tile.begin * format_.spans + row - tile.begin;
      if (ReadsAInPlace(loops_.dot)) {
        for (int64_t span = 0; span < format_.spans; ++span)
          spans[span * tile.size()] = {format.scale};
      } else if (loops_.dot == Dot::kFloats) {
        auto* const floats = reinterpret_cast<float*>(converted);
        pack_.rows({from, 1, matmul_.k, true, matmul_.k}, floats, format_.a_pitch / 4);
        std::fill(floats + matmul_.k, floats + format_.depth, 0.0f);
      } else {
        const bool widens = kernels_.size_of_a == 2;
        auto* const bytes = reinterpret_cast<int8_t*>(converted) + (widens ? format_.depth : 0);
        bytes_.row(format, from, bytes, spans, tile.size());
        if (widens) bytes_.widen(bytes, format_.depth, converted);
      }
    }
  }
}

// A B that is neither given in panels nor prepared is packed a strip at a time.
Strip PanelPlan::StripAt(const Operands& operands, Range panels, const Own& own) const {
  const std::byte *codes, *scales, *zeros, *totals = nullptr;
  int64_t first = panels.begin;
  DType scale_type = matmul_.real;
  if (q_.packing == Quantized::Packing::kPanels) {
    codes = operands.inputs[1]->host_data();
    scales = operands.inputs[q_.scales.input]->host_data();
    zeros = q_.zeros ? operands.inputs[q_.zeros->input]->host_data() : nullptr;
  } else {
    const PanelOffsets at = operands.prepared ? whole_ : PanelOffsets(matmul_, strip_panels_);
    if (!operands.prepared) {
      for (int64_t panel = panels.begin; panel < panels.end; ++panel)
        PackOne(operands, panel, panel - panels.begin, at, own.packed);
      first = 0;
    }
    codes = operands.prepared ? operands.prepared->host_data() : own.packed;
    if (operands.prepared) scale_type = static_cast<DType>(codes[at.end]);
    scales = codes + at.scales;
    zeros = codes + at.zeros;
    totals = codes + at.totals + first * format_.spans * kPanelWidth * (q_.a ? 4 : 0);
  }
  const int64_t entry = first * q_.groups * kPanelWidth;
  return {.codes = codes + first * q_.panel_bytes(),
          .codes_pitch = q_.panel_bytes(),
          .scales = scales + entry * SizeOf(scale_type),
          .scale_type = scale_type,
          .zeros = q_.zeros ? reinterpret_cast<const uint8_t*>(zeros + entry) : nullptr,
          .totals = q_.a ? reinterpret_cast<const int32_t*>(totals) : nullptr};
}

void PanelPlan::Multiply(const Product& product, Range block, const Rows& rows, Range panels,
                         Strip strip, const Own& own) const {
  const int64_t width = panels.size() * kPanelWidth;
  if (matmul_.k == 0) {
    std::fill_n(own.sums, block.size() * width, 0.0f);
    return Store(product, block, panels, own.sums);
  }
  const int shape =
      std::min(std::countr_zero(0U + loops_.vectors),
               std::countr_zero<uint64_t>(width) - std::countr_zero(0U + kernels_.lanes));
  const Tiles tiles(block, loops_);
  const bool is_direct = sums_are_results_ && panels.end * kPanelWidth <= matmul_.n;
  const std::byte* const a =
      ReadsAInPlace(loops_.dot) ? product.a + block.begin * matmul_.k : rows.a;
  const std::byte* const codes = strip.codes;
  const int64_t step_bytes = StepBytes(stored_), fetch_step = CeilDiv(step_bytes, tiles.count);
  for (int64_t begin = 0; begin < format_.depth; begin += loops_.depth) {
    const int64_t end = std::min(format_.depth, begin + loops_.depth);
    const int64_t steps = (end - begin) / kStepDepth;
    const bool is_last = end == format_.depth;
    strip.begin = begin;
    strip.end = end;
    strip.codes = codes + begin / kStepDepth * step_bytes;
    strip.codes_pitch = q_.panel_bytes();
    while ((strip.span + 1) * format_.span <= begin) ++strip.span;
    while ((strip.group + 1) * format_.group <= begin) ++strip.group;
    if (loops_.held != stored_) {
      const int64_t pitch = steps * StepBytes(loops_.held) + kLine;
      for (int panel = 0; panel < panels.size(); ++panel)
        kernels_.unpack(format_, strip, q_.bits, panel, own.unpacked + panel * pitch);
      strip.codes = own.unpacked;
      strip.codes_pitch = pitch;
    }

    PanelTile tile = {
        .fetch = reinterpret_cast<uintptr_t>(codes) +
                 (is_last ? panels.size() * q_.panel_bytes() : end / kStepDepth * step_bytes),
        .fetch_step = fetch_step,
        .fetch_pitch = q_.panel_bytes()};
    if (is_last && panels.end == q_.panels && block.end < matmul_.m && !loops_.shares_a) {
      // After B's last slice, the next block of A is wanted.
      const int64_t row_bytes = matmul_.k * a_bytes_;
      tile.fetch = reinterpret_cast<uintptr_t>(product.a + block.end * row_bytes);
      tile.fetch_pitch = block.size() * row_bytes / panels.size();
      tile.fetch_step = std::min(2 * kLine, CeilDiv(tile.fetch_pitch, steps * tiles.count));
    }
    for (int index = 0; index < tiles.count; ++index, tile.fetch += steps * tile.fetch_step) {
      const Range part = tiles[index];
      // With one slice, no tile's sums outlast its turn.
      const int64_t sums = is_last && begin == 0 ? 0 : part.begin * width;
      tile.a = a + part.begin * format_.a_pitch;
      tile.spans = rows.spans + part.begin * format_.spans;
      tile.rows = part.size();
      tile.sums = own.sums + sums;
      tile.carried = own.carried + sums;
      if (is_direct) {
        tile.out = reinterpret_cast<float*>(product.out) + (block.begin + part.begin) * matmul_.n +
                   panels.begin * kPanelWidth;
      }
      kernels_.Find(part.size(), shape)(format_, strip, tile);
      if (is_last && !is_direct)
        Store(product, {block.begin + part.begin, block.begin + part.end}, panels, tile.sums);
    }
  }
}

void PanelPlan::Store(const Product& product, Range rows, Range panels, float* sums) const {
  const int64_t width = panels.size() * kPanelWidth;
  const Range columns = Range{0, matmul_.n}.From(panels.begin * kPanelWidth, width);
  const ResultBlock results = ResultsOf(product, rows, columns, sums, width);
  if (!q_.out) return Finish(results);
  ResultBlock reals = results;
  reals.out = reinterpret_cast<std::byte*>(sums);
  reals.out_stride = width;
  Finish(reals);
  for (int64_t i = 0; i < rows.size(); ++i)
    bytes_.requantize(*q_.out, sums + i * width, columns.size(), results.out + i * matmul_.n);
}

}  // namespace hone::cpu
