#include "kernels/matmul/quantized/cpu/panel_packing.h"

#include <algorithm>
#include <array>
#include <cstring>

namespace hone::cpu {
namespace {

constexpr int64_t kRun = 32;  // codes along K that are moved together

// Unsigned codes, as an 8-bit panel holds them.
using Block = std::array<uint8_t, kRun * kPanelWidth>;

constexpr int64_t PlaceOf(int64_t l, int64_t j) { return l / 4 * kWordRowBytes + j * 4 + l % 4; }

// Whole blocks of one code a byte are worth loops that the compiler can vectorise.
Block ReadBlock(const Quantized& q, const std::byte* b, int64_t first, int64_t depth,
                int64_t column, int64_t width) {
  Block block = {};
  if (q.packing != Quantized::Packing::kNone || depth < kRun || width < kPanelWidth) {
    for (int64_t j = 0; j < width; ++j) {
      for (int64_t l = 0; l < depth; ++l)
        block[PlaceOf(l, j)] = q.Code(b, first + l, column + j) + q.code_offset();
    }
    return block;
  }
  const auto* from = reinterpret_cast<const uint8_t*>(b + q.codes.At(first, column));
  const int64_t down = q.codes.row_stride, across = q.codes.column_stride;
  for (int64_t l = 0; l < kRun; l += 4, from += 4 * down) {
    uint8_t* to = &block[PlaceOf(l, 0)];
    if (down == 1) {
      for (int64_t j = 0; j < kPanelWidth; ++j) std::memcpy(to + 4 * j, from + j * across, 4);
    } else {
      for (int64_t j = 0; j < kPanelWidth; ++j) {
        for (int64_t i = 0; i < 4; ++i) to[4 * j + i] = from[i * down + j];
      }
    }
  }
  const auto offset = static_cast<uint8_t>(q.code_offset());
  for (uint8_t& code : block) code += offset;
  return block;
}

void WriteBlock(const Block& block, int bits, uint8_t* to) {
  if (bits == 8) {
    std::ranges::copy(block, to);
    return;
  }
  for (int64_t word = 0; word < kRun / 8; ++word) {
    const uint8_t* low = &block[2 * word * kWordRowBytes];
    for (int64_t i = 0; i < kWordRowBytes; ++i)
      to[word * kWordRowBytes + i] = (low[i] & 15) | low[kWordRowBytes + i] << 4;
  }
}

template <int kSize>
void CopyTable(const Quantized::Table& table, const std::byte* from, int64_t groups, int64_t column,
               int64_t width, std::byte* to) {
  if (width < kPanelWidth) std::fill_n(to, groups * kPanelWidth * kSize, std::byte{0});
  for (int64_t group = 0; group < groups; ++group) {
    const std::byte* row = from + table.At(group, column) * kSize;
    for (int64_t j = 0; j < width; ++j, row += table.column_stride * kSize)
      std::memcpy(to + (group * kPanelWidth + j) * kSize, row, kSize);
  }
}

}  // namespace

void PackPanel(const Matmul& p, const Operands& operands, int64_t from, int64_t to,
               const PanelOffsets& offsets, std::byte* packed) {
  const Quantized q = *p.quantized;
  const auto data = [&](const Quantized::Table& t) {
    return operands.inputs[t.input]->host_data();
  };
  const int64_t column = from * kPanelWidth, width = std::min(kPanelWidth, p.n - column);
  const int64_t entries = q.groups * kPanelWidth;

  (p.real == DType::kF32 ? CopyTable<4>
                         : CopyTable<2>)(q.scales, data(q.scales), q.groups, column, width,
                                         packed + offsets.scales + to * entries * SizeOf(p.real));
  std::byte* const zeros = q.zeros ? packed + offsets.zeros + to * entries : nullptr;
  if (zeros) {
    CopyTable<1>(*q.zeros, data(*q.zeros), q.groups, column, width, zeros);
    for (int64_t i = 0; i < entries && q.is_signed; ++i) zeros[i] ^= std::byte{0x80};
  }

  auto* codes = reinterpret_cast<uint8_t*>(packed + to * q.panel_bytes());
  const int64_t spans = CeilDiv(p.k, kMostExactTerms);
  for (int64_t span = 0; span < spans; ++span) {
    const int64_t begin = span * kMostExactTerms, end = std::min(p.k, begin + kMostExactTerms);
    std::array<int32_t, kWordRowBytes> parts = {};
    for (int64_t l = begin; l < end; l += kRun, codes += q.bits * kWordRowBytes) {
      const Block block = ReadBlock(q, data(q.codes), l, std::min(kRun, end - l), column, width);
      WriteBlock(block, q.bits, codes);
      for (size_t i = 0; i < block.size() && q.a; i += kWordRowBytes) {
        for (int64_t j = 0; j < kWordRowBytes; ++j) parts[j] += block[i + j];
      }
    }
    for (int64_t j = 0; j < kPanelWidth && q.a; ++j) {
      const int zero = q.zero_offset() + (zeros ? static_cast<int>(zeros[j]) : 0);
      const int32_t total = parts[4 * j] + parts[4 * j + 1] + parts[4 * j + 2] + parts[4 * j + 3] -
                            zero * static_cast<int32_t>(end - begin);
      std::memcpy(packed + offsets.totals + ((to * spans + span) * kPanelWidth + j) * 4, &total, 4);
    }
  }
}

}  // namespace hone::cpu
