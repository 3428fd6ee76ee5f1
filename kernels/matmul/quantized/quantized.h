// Matmul by a B of integer codes, as a kernel sees it. statement.h has it as a user states it.
//
// Every family multiplies by panels: strips of 16 columns. A column's codes are in 32-bit words,
// and a panel holds word 0 of its 16 columns, then word 1, and so on. With 8 bits, byte i of a word
// is the word's code i. With 4, that byte has code i in its low half and code i + 4 in its high
// half. Codes are unsigned there, and K is padded to a multiple of 32 with anything. Scales and
// zeros are [panel][group][16].

#ifndef HONE_KERNELS_MATMUL_QUANTIZED_QUANTIZED_H_
#define HONE_KERNELS_MATMUL_QUANTIZED_QUANTIZED_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

#include "absl/strings/str_cat.h"
#include "kernels/matmul/matmul.h"

namespace hone {

inline constexpr char kQuantizedVariant[] = "quantised weights";

inline constexpr int64_t kPanelWidth = 16;
inline constexpr int64_t kWordRowBytes = 4 * kPanelWidth;

// An int32 holds a sum of this many products of 8-bit integers, whatever their zeros.
inline constexpr int64_t kMostExactTerms = 32768;

struct Quantized {
  // How the caller stores the codes: one a byte; two a byte along K, the first in the low half; or
  // in panels, with their scales and zeros.
  enum class Packing { kNone, kPairs, kPanels };

  // An input that has a column for each of the result's.
  struct Table {
    int64_t At(int64_t row, int64_t column) const {
      return column / kPanelWidth * panel_stride + row * row_stride +
             column % kPanelWidth * column_stride;
    }

    size_t input = 0;
    int64_t panel_stride = 0, row_stride = 0, column_stride = 0;  // in elements
  };

  // The code at (l, column), from B's bytes.
  int Code(const std::byte* b, int64_t l, int64_t column) const {
    if (packing == Packing::kNone) {
      const std::byte code = b[codes.At(l, column)];
      return is_signed ? static_cast<int8_t>(code) : static_cast<uint8_t>(code);
    }
    const bool in_pairs = packing == Packing::kPairs;
    const auto byte = static_cast<int>(in_pairs ? b[codes.At(l / 2, column)]
                                                : b[codes.At(l * bits / 32, column) + l % 4]);
    if (bits == 8) return byte;
    const int half = byte >> (in_pairs ? l % 2 * 4 : l & 4) & 15;
    return is_signed ? (half ^ 8) - 8 : half;
  }

  // Signed codes and zeros become unsigned in a panel. There a weight is
  // scale * (code - zero - zero_offset()), where zeros that were left out are 0.
  int code_offset() const { return is_signed ? 1 << (bits - 1) : 0; }
  int zero_offset() const { return code_offset() - (is_signed && zeros ? 128 : 0); }

  int64_t panel_bytes() const { return words * kWordRowBytes; }

  int bits = 8;
  bool is_signed = false;  // the codes and the zeros
  Packing packing = Packing::kNone;
  int64_t group = 0;  // a multiple of 16, which is at least k if there is one group
  int64_t groups = 1;
  int64_t panels = 0;
  int64_t words = 0;  // of one column in a panel

  Table codes;
  Table scales;
  std::optional<Table> zeros;

  bool rounds_a = false;            // a permission
  std::optional<Quantization> a;    // if A holds integers
  std::optional<Quantization> out;  // if the result does
};

inline const Quantized& QuantizedOf(const Problem& problem) { return *MatmulOf(problem).quantized; }

// Where the parts lie in the buffer that holds B in panels. The codes are first. With an integer A,
// there is also an int32 sum of code - zero for each column and each kMostExactTerms of K.
struct PanelOffsets {
  PanelOffsets(const Matmul& matmul, int64_t panels) {
    const Quantized& q = *matmul.quantized;
    const int64_t columns = panels * kPanelWidth;
    scales = panels * q.panel_bytes();
    zeros = scales + columns * q.groups * SizeOf(matmul.real);
    totals = zeros + (q.zeros ? columns * q.groups : 0);
    end = totals + (q.a ? columns * CeilDiv(matmul.k, kMostExactTerms) * 4 : 0);
  }

  int64_t scales, zeros, totals, end;
};

// For Plan::Preparation: equal only where the same inputs are packed to the same bytes.
inline std::string PanelLayout(const Matmul& p) {
  const Quantized& q = *p.quantized;
  const auto steps = [](const Quantized::Table& table) {
    return absl::StrCat(" ", table.row_stride, ",", table.column_stride);
  };
  return absl::StrCat("panels ", p.n, "x", p.k, " ", NameOf(p.real), " ", q.bits, " ", q.groups,
                      " ", static_cast<int>(q.packing), q.is_signed, q.a.has_value(),
                      steps(q.codes), steps(q.scales), q.zeros ? steps(*q.zeros) : "");
}

}  // namespace hone

#endif  // HONE_KERNELS_MATMUL_QUANTIZED_QUANTIZED_H_
