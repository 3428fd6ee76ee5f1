#include "tuner/search/replay.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/status.h"
#include "tuner/clock.h"
#include "tuner/sweep/csv.h"

namespace hone {
namespace {

using Cell = RecordedSpace::Cell;

struct Row {
  int64_t line = 0;
  std::vector<Cell> cells;  // the parameters
  std::optional<double> time;
};
struct Table {
  std::vector<std::string> names;  // of the parameters
  std::vector<Row> rows;
};

std::optional<double> Number(absl::string_view cell) {
  double number = 0;
  if (!absl::SimpleAtod(cell, &number) || !std::isfinite(number)) return std::nullopt;
  return number;
}

absl::StatusOr<Table> ReadTable(absl::string_view text) {
  std::vector<absl::string_view> lines = absl::StrSplit(text, '\n');
  for (absl::string_view& line : lines) absl::ConsumeSuffix(&line, "\r");
  absl::ConsumePrefix(&lines.front(), "\xEF\xBB\xBF");
  std::vector<CsvRecord> records;
  HONE_RETURN_IF_ERROR(ReadCsv(lines, 1, ',', [&](CsvRecord& record) {
    for (std::string& cell : record.cells) absl::StripAsciiWhitespace(&cell);
    records.push_back(std::move(record));
  }));
  if (records.empty() || records.front().cells.size() < 3) {
    return InvalidArgument(
        "it needs a header and rows, with commas between the parameters, the mean time and its "
        "deviation");
  }

  const std::vector<std::string>& header = records.front().cells;
  Table table{.names = {header.begin(), header.end() - 2}};
  for (const auto& [line, cells] : absl::MakeSpan(records).subspan(1)) {
    if (cells.size() != header.size()) {
      return InvalidArgument("line ", line, " has ", cells.size(), " cells, but the header has ",
                             header.size());
    }
    Row row{.line = line, .time = Number(cells[table.names.size()])};
    if (row.time && *row.time <= 0) row.time.reset();
    for (size_t i = 0; i < table.names.size(); ++i) {
      const std::optional<double> number = Number(cells[i]);
      row.cells.push_back(number ? Cell(*number) : Cell(cells[i]));
    }
    table.rows.push_back(std::move(row));
  }
  return table;
}

// Gives each row's point its place on one more axis. A Value holds only whole numbers, so a column
// with any other number keeps just its order. Negative numbers stand for it, since none of those is
// taken for a power of two.
void AddAxis(const std::vector<Row>& rows, size_t column, Area& area) {
  std::map<Cell, int> places;
  for (const Row& row : rows) places[row.cells[column]];
  const bool whole = std::ranges::all_of(places, [](const auto& entry) {
    const double* number = std::get_if<double>(&entry.first);
    return number && *number == std::trunc(*number) && std::abs(*number) < 1e18;
  });
  std::vector<Value> values;
  for (auto& [cell, place] : places) {
    place = static_cast<int>(values.size());
    if (const double* number = std::get_if<double>(&cell)) {
      values.emplace_back(whole ? static_cast<int64_t>(*number)
                                : int64_t{place} - std::ssize(places));
    } else {
      values.emplace_back(absl::StrCat("w", place));
    }
  }
  for (size_t i = 0; i < rows.size(); ++i) area.listed[i].push_back(places[rows[i].cells[column]]);
  area.space.Parameter(absl::StrCat("p", column), std::move(values));
}

// The columns, sorted by name. Those of one name stay in order.
std::vector<size_t> ByName(const std::vector<std::string>& names) {
  std::vector<size_t> columns(names.size());
  std::iota(columns.begin(), columns.end(), 0);
  std::ranges::stable_sort(columns, {}, [&](size_t column) { return names[column]; });
  return columns;
}

}  // namespace

absl::StatusOr<RecordedSpace> RecordedSpace::Parse(absl::string_view text) {
  HONE_ASSIGN_OR_RETURN(const Table table, ReadTable(text));
  const std::vector<Row>& rows = table.rows;
  RecordedSpace recorded;
  recorded.names_ = table.names;
  Area& area = recorded.area_;
  area.listed.resize(rows.size());
  for (size_t column = 0; column < table.names.size(); ++column) AddAxis(rows, column, area);

  for (size_t i = 0; i < rows.size(); ++i) {
    const auto [first, is_new] = recorded.rows_by_cells_.emplace(rows[i].cells, i);
    if (!is_new) {
      return InvalidArgument("line ", rows[i].line, " repeats the config of line ",
                             rows[first->second].line);
    }
    const Config config = area.space.At(area.listed[i]);
    recorded.rows_by_config_.emplace(config.ToString(), i);
    recorded.timings_.push_back({config, rows[i].time});
    recorded.best_time_ = std::min(recorded.best_time_, rows[i].time.value_or(INFINITY));
  }
  if (std::isinf(recorded.best_time_)) {
    return InvalidArgument("no row has a positive time in the last column but one");
  }
  std::ranges::sort(area.listed);
  return recorded;
}

absl::Status RecordedSpace::AddSource(absl::string_view text) {
  HONE_ASSIGN_OR_RETURN(const Table table, ReadTable(text));
  if (!std::ranges::is_permutation(table.names, names_)) {
    return InvalidArgument("its parameters are ", absl::StrJoin(table.names, ", "),
                           ", but those of the replayed space are ", absl::StrJoin(names_, ", "));
  }
  const std::vector<size_t> ours = ByName(names_);
  const std::vector<size_t> theirs = ByName(table.names);
  std::vector<Search::Timing>& source = sources_.emplace_back();
  std::vector<Cell> cells(names_.size());
  for (const Row& row : table.rows) {
    for (size_t i = 0; i < cells.size(); ++i) cells[ours[i]] = row.cells[theirs[i]];
    const auto found = rows_by_cells_.find(cells);
    if (found != rows_by_cells_.end()) source.push_back({timings_[found->second].config, row.time});
  }
  return absl::OkStatus();
}

absl::StatusOr<RecordedSpace::Run> RecordedSpace::Replay(absl::string_view search_name,
                                                         int64_t trials, uint64_t seed) const {
  HONE_ASSIGN_OR_RETURN(const std::unique_ptr<Search> search,
                        MakeSearch(search_name, {area_}, seed));
  for (const std::vector<Search::Timing>& source : sources_) search->LearnFrom(source);
  Run run;
  while (std::ssize(run.visited) < trials) {
    const double start = SteadySeconds();
    const std::optional<Config> config = search->Propose();
    if (!config) break;
    const double seconds = SteadySeconds() - start;
    run.choosing_seconds += seconds;
    run.slowest_choice_seconds = std::max(run.slowest_choice_seconds, seconds);

    const int64_t row = run.visited.emplace_back(rows_by_config_.at(config->ToString()));
    const std::optional<double> time = timings_[row].time;
    search->Observe(*config, time);
    if (time) run.fraction_of_best = std::max(run.fraction_of_best, best_time_ / *time);
  }
  return run;
}

}  // namespace hone
