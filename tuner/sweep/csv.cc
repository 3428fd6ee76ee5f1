#include "tuner/sweep/csv.h"

#include <csv.h>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_join.h"
#include "base/status.h"

namespace hone {
namespace {

struct Reading {
  CsvRecord record;
  bool ended = true;
};

void OnCell(void* text, size_t size, void* reading) {
  std::string& cell = static_cast<Reading*>(reading)->record.cells.emplace_back();
  if (size > 0) cell.assign(static_cast<const char*>(text), size);
}

void OnRecordEnd(int /*terminator*/, void* reading) {
  static_cast<Reading*>(reading)->ended = true;
}

absl::Status QuoteError(const CsvRecord& record) {
  return InvalidArgument("line ", record.line, ", column ", record.cells.size() + 1,
                         ": a quote is misplaced or never closed; put the "
                         "whole cell in quotes, and double those in it");
}

}  // namespace

absl::Status ReadCsv(absl::Span<const absl::string_view> lines, int64_t first_line, char delimiter,
                     absl::FunctionRef<void(CsvRecord&)> visit) {
  csv_parser parser;
  csv_init(&parser, CSV_STRICT | CSV_REPALL_NL);
  const absl::Cleanup release = [&] { csv_free(&parser); };
  csv_set_delim(&parser, delimiter);
  csv_set_blk_size(&parser, 4096);

  Reading reading;
  int64_t number = first_line;
  for (const absl::string_view line : lines) {
    if (reading.ended) reading = {.record = {.line = number}, .ended = false};
    ++number;
    for (const absl::string_view piece : {line, absl::string_view("\n")}) {
      if (csv_parse(&parser, piece.data(), piece.size(), OnCell, OnRecordEnd, &reading) !=
          piece.size()) {
        return QuoteError(reading.record);
      }
    }
    if (reading.ended && !reading.record.cells.empty()) visit(reading.record);
  }
  return reading.ended ? absl::OkStatus() : QuoteError(reading.record);
}

std::string CsvLine(absl::Span<const std::string> cells) {
  const auto append = [](std::string* out, const std::string& cell) {
    if (cell.find_first_of(",\"\r\n") == std::string::npos) return absl::StrAppend(out, cell);
    std::string quoted(csv_write(nullptr, 0, cell.data(), cell.size()), '\0');
    csv_write(quoted.data(), quoted.size(), cell.data(), cell.size());
    absl::StrAppend(out, quoted);
  };
  return absl::StrJoin(cells, ",", append) + "\n";
}

}  // namespace hone
