#include "tuner/sweep/sweep_file.h"

#include <algorithm>
#include <array>
#include <map>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/status.h"
#include "base/utf8.h"
#include "kernels/core/problem_text.h"
#include "tuner/sweep/cell.h"
#include "tuner/sweep/csv.h"

namespace hone {
namespace {

constexpr int kMaxTitleLines = 50;
constexpr int kFaultsShown = 10;
constexpr size_t kMaxFaultBytes = 400;
constexpr size_t kMaxCellBytes = 500;

// The attribute that holds the id of a kernel that was sent, which means nothing in a file.
constexpr char kSentId[] = "source";

std::vector<std::string> ColumnNames() {
  std::vector<std::string> names = ProblemOptionNames();
  std::erase(names, kSentId);
  names.insert(names.end(), {"device", "name"});
  return names;
}

// The operator that has a size of this name, or null.
const Operator* OwnerOfSize(const std::string& column) {
  for (const Operator& op : AllOperators()) {
    if (std::ranges::count(op.size_names, column) > 0) return &op;
  }
  return nullptr;
}

// Other unknown columns are refused: a misspelt option would silently change every problem.
bool IsForNotes(absl::string_view column) {
  return std::ranges::any_of(
      std::array{"#", "note", "comment", "remark", "description", "unnamed:"},
      [&](const char* start) { return absl::StartsWith(column, start); });
}

struct Header {
  int64_t line = 0;
  char delimiter = ',';
  std::vector<std::string> columns;

  // The operator that has a column here for each of its sizes, or null.
  const Operator* SizedOperator() const {
    const auto is_here = [&](const auto& name) { return std::ranges::count(columns, name) > 0; };
    for (const Operator& op : AllOperators()) {
      if (!op.size_names.empty() && std::ranges::all_of(op.size_names, is_here)) return &op;
    }
    return nullptr;
  }

  // pandas writes its row numbers first, under no heading.
  bool IsIgnored(size_t i) const {
    return IsForNotes(columns[i]) || (i == 0 && columns[0].empty());
  }
};

// The first line that has a cell "op", or an operator's sizes, under any delimiter. What lies above
// it is a title.
std::optional<Header> FindHeader(absl::Span<const absl::string_view> lines) {
  for (int i = 0; i < lines.size() && i < kMaxTitleLines; ++i) {
    for (const char delimiter : {',', ';', '\t', '|'}) {
      Header header = {i + 1, delimiter};
      const absl::Status read = ReadCsv({&lines[i], 1}, i + 1, delimiter, [&](CsvRecord& record) {
        for (const std::string& cell : record.cells) header.columns.push_back(ColumnName(cell));
      });
      if (read.ok() && (std::ranges::count(header.columns, "op") > 0 || header.SizedOperator()))
        return header;
    }
  }
  return std::nullopt;
}

// Gathers the rows, or else the faults.
class RowReader {
 public:
  RowReader(Header header, absl::string_view file_name, const SentKernels& sent)
      : header_(std::move(header)), file_name_(file_name), sent_(sent) {}

  bool CheckHeader() {
    const std::vector<std::string> known = ColumnNames();
    for (size_t i = 0; i < header_.columns.size(); ++i) {
      const std::string& name = header_.columns[i];
      if (name.empty() || IsForNotes(name)) continue;
      if (std::ranges::count(known, name) == 0 && !OwnerOfSize(name)) {
        Fault(header_.line, i,
              absl::StrCat("unknown column; the columns are ", absl::StrJoin(known, ", "),
                           ". Start a heading with # to have its column ignored"));
      } else if (ColumnOf(name) != i) {
        Fault(header_.line, i, absl::StrCat("it repeats column ", *ColumnOf(name) + 1));
      }
    }
    return faults_ == 0;
  }

  void Read(CsvRecord& record) {
    for (std::string& cell : record.cells) cell = TrimCell(cell);
    if (IsFiller(record.cells) || !CheckWidth(record)) return;

    record.cells.resize(header_.columns.size());
    const std::optional<size_t> op_column = ColumnOf("op");
    const auto op = FindOperator(op_column ? absl::AsciiStrToLower(record.cells[*op_column])
                                           : header_.SizedOperator()->name);
    if (!op.ok()) return Fault(record.line, op_column, op.status().message());
    ProblemOptions options;
    if (!op_column) options.emplace_back("op", (*op)->name);
    if (!ReadSizes(record, **op, options)) return;
    std::string name, device;
    for (size_t i = 0; i < record.cells.size(); ++i) {
      const std::string& cell = record.cells[i];
      if (cell.empty() || header_.IsIgnored(i)) continue;
      const std::string& column = header_.columns[i];
      const Attribute* attribute = FindAttribute(**op, column);
      if (column == (*op)->subject && sent_.contains(cell))
        options.emplace_back(kSentId, sent_.at(cell));
      if (column == "name") {
        name = cell;
      } else if (column == "device") {
        device = absl::AsciiStrToLower(cell);
      } else if (auto value =
                     OptionValue(attribute ? *attribute : Attribute(), cell, header_.delimiter);
                 value.ok()) {
        options.emplace_back(column, *std::move(value));
      } else {
        return Fault(record.line, i, value.status().message());
      }
    }
    absl::StatusOr<Problem> problem = ProblemFromOptions(options);
    if (problem.ok()) {
      rows_.push_back({*std::move(problem), std::move(name), std::move(device), record.line});
      return;
    }
    const std::string option =
        AttributeAtFault(problem.status()).value_or(FirstShapeColumn(options));
    Fault(record.line, ColumnOf(option),
          absl::StripPrefix(problem.status().message(), option + ": "));
  }

  void Fault(absl::string_view text) {
    if (++faults_ > kFaultsShown) return;
    absl::StrAppend(&report_, report_.empty() ? "" : "\n", file_name_, ": ",
                    ValidUtf8(text.substr(0, kMaxFaultBytes)));
  }

  absl::StatusOr<std::vector<SweepRow>> Finish() && {
    if (faults_ == 0) return std::move(rows_);
    if (faults_ > kFaultsShown)
      absl::StrAppend(&report_, "\nand ", faults_ - kFaultsShown, " more");
    return InvalidArgument(report_);
  }

 private:
  std::optional<size_t> ColumnOf(const std::string& name) const {
    const auto found = std::ranges::find(header_.columns, name);
    if (found == header_.columns.end()) return std::nullopt;
    return found - header_.columns.begin();
  }

  // Takes the operator's sizes out of the record, and makes a shape of them.
  bool ReadSizes(CsvRecord& record, const Operator& op, ProblemOptions& options) {
    const auto is_given = [&](const std::string& name) {
      return ColumnOf(name) && !record.cells[*ColumnOf(name)].empty();
    };
    if (std::ranges::none_of(op.size_names, is_given)) return true;
    std::vector<std::string> sizes;
    for (const std::string& name : op.size_names) {
      const std::string cell =
          is_given(name) ? std::exchange(record.cells[*ColumnOf(name)], "") : "";
      const auto size = OptionValue({.type = Attribute::kInteger}, cell, header_.delimiter);
      if (uint64_t whole; !size.ok() || !absl::SimpleAtoi(*size, &whole)) {
        Fault(record.line, ColumnOf(name),
              size.ok() ? absl::StrCat(name, " is '", cell, "', which is not a size")
                        : std::string(size.status().message()));
        return false;
      }
      sizes.push_back(*size);
    }
    options.emplace_back("shape", absl::StrJoin(sizes, "x"));
    return true;
  }

  // A fault that no single option caused is one of shapes that do not fit.
  static std::string FirstShapeColumn(const ProblemOptions& options) {
    for (const auto& [name, value] : options) {
      if (absl::EndsWith(name, "shape")) return name;
    }
    return "op";
  }

  // An empty row, a comment, or the header again, as in files that were joined.
  bool IsFiller(const std::vector<std::string>& cells) const {
    if (std::ranges::all_of(cells, &std::string::empty)) return true;
    const bool free_text = header_.columns[0] == "name" || IsForNotes(header_.columns[0]);
    if (!free_text && absl::StartsWith(cells[0], "#")) return true;
    return std::ranges::equal(cells, header_.columns, {}, ColumnName);
  }

  bool CheckWidth(const CsvRecord& record) {
    const std::vector<std::string>& cells = record.cells;
    // In "tanh:1,2" without quotes, the second number would slide into the next column.
    for (size_t i = 0; cells.size() > header_.columns.size() && i < header_.columns.size(); ++i) {
      const std::string& column = header_.columns[i];
      if (column == "name" || column == "device" || IsForNotes(column)) continue;
      if (double b; absl::StrContains(cells[i], ':') && absl::SimpleAtod(cells[i + 1], &b)) {
        Fault(record.line, i, "a value with two numbers needs quotes round it");
        return false;
      }
    }
    for (size_t i = 0; i < cells.size(); ++i) {
      if (cells[i].size() > kMaxCellBytes) {
        Fault(record.line, i, absl::StrCat("the cell is longer than ", kMaxCellBytes, " bytes"));
        return false;
      }
      if (!cells[i].empty() &&
          (i >= header_.columns.size() || (i > 0 && header_.columns[i].empty()))) {
        Fault(record.line, i,
              absl::StrCat("'", cells[i], "' is under no heading. Does a cell with '",
                           std::string(1, header_.delimiter), "' in it lack its quotes?"));
        return false;
      }
    }
    return true;
  }

  void Fault(int64_t line, std::optional<size_t> column, absl::string_view message) {
    std::string place = absl::StrCat("line ", line);
    if (column) absl::StrAppend(&place, ", column ", *column + 1);
    if (column && *column < header_.columns.size() && !header_.columns[*column].empty()) {
      absl::StrAppend(&place, " (", header_.columns[*column].substr(0, 40), ")");
    }
    Fault(absl::StrCat(place, ": ", message));
  }

  const Header header_;
  const absl::string_view file_name_;
  const SentKernels& sent_;
  std::vector<SweepRow> rows_;
  int64_t faults_ = 0;
  std::string report_;
};

}  // namespace

absl::StatusOr<std::vector<SweepRow>> ReadSweep(absl::string_view text, absl::string_view file_name,
                                                const SentKernels& sent) {
  const auto refuse = [&](absl::string_view why) { return InvalidArgument(file_name, ": ", why); };
  if (std::ssize(text) > kMaxSweepBytes) {
    return refuse(absl::StrCat("it is larger than the limit of ", kMaxSweepBytes >> 20,
                               " MiB for a sweep file; split it"));
  }
  if (absl::StrContains(text, '\0')) {
    return refuse(
        "it is not UTF-8 text, but perhaps UTF-16 or a workbook; save it as CSV UTF-8. For an ONNX "
        "model, use hone-onnx");
  }
  const std::string plain =
      absl::StrReplaceAll(ValidUtf8(text), {{"\ufeff", ""}, {"\r\n", "\n"}, {"\r", "\n"}});
  const std::vector<absl::string_view> lines = absl::StrSplit(plain, '\n');
  const std::optional<Header> header = FindHeader(lines);
  if (!header) {
    return refuse("line 1: there is no header with an 'op' column, such as op,shape,dtype,name");
  }

  RowReader reader(*header, file_name, sent);
  if (reader.CheckHeader()) {
    const absl::Status read =
        ReadCsv(absl::MakeConstSpan(lines).subspan(header->line), header->line + 1,
                header->delimiter, [&](CsvRecord& record) { reader.Read(record); });
    if (!read.ok()) reader.Fault(read.message());
  }
  return std::move(reader).Finish();
}

std::string WriteSweep(absl::Span<const SweepRow> rows) {
  std::vector<std::map<std::string, std::string>> table;
  for (const SweepRow& row : rows) {
    const ProblemOptions options = OptionsOf(row.problem);
    auto& cells = table.emplace_back(options.begin(), options.end());
    if (!row.device.empty()) cells["device"] = row.device;
    if (!row.name.empty()) cells["name"] = row.name;
  }
  std::vector<std::string> columns = ColumnNames();
  std::erase_if(columns, [&](const std::string& column) {
    return column != "op" && column != "shape" &&
           std::ranges::none_of(table, [&](const auto& cells) { return cells.contains(column); });
  });

  std::string text = CsvLine(columns);
  for (auto& cells : table) {
    std::vector<std::string> line;
    for (const std::string& column : columns) line.push_back(cells[column]);
    text += CsvLine(line);
  }
  return text;
}

}  // namespace hone
