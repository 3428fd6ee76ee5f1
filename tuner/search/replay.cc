#include "tuner/search/replay.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/status.h"
#include "tuner/clock.h"
#include "tuner/sweep/csv.h"

namespace hone {
namespace {

std::optional<double> Number(absl::string_view cell) {
  double number = 0;
  if (!absl::SimpleAtod(cell, &number) || !std::isfinite(number)) return std::nullopt;
  return number;
}

// Gives each row's point its place on one more axis. Only the order of numbers matters to a search.
void AddAxis(const std::vector<CsvRecord>& rows, size_t column, Area& area) {
  using Level = std::pair<std::optional<double>, absl::string_view>;
  const auto level_of = [&](const CsvRecord& row) {
    const absl::string_view cell = absl::StripAsciiWhitespace(row.cells[column]);
    const std::optional<double> number = Number(cell);
    return Level(number, number ? "" : cell);
  };
  std::map<Level, int> places;
  for (const CsvRecord& row : rows) places[level_of(row)];
  std::vector<Value> values;
  for (auto& [level, place] : places) {
    place = static_cast<int>(values.size());
    values.push_back(level.first ? Value(place) : Value(absl::StrCat("w", place)));
  }
  for (size_t i = 0; i < rows.size(); ++i) area.listed[i].push_back(places[level_of(rows[i])]);
  if (values.size() > 1) {
    area.space.Parameter(absl::StrCat("p", column), std::move(values));
  } else {
    for (Point& point : area.listed) point.pop_back();
  }
}

}  // namespace

absl::StatusOr<RecordedSpace> RecordedSpace::Parse(absl::string_view text) {
  std::vector<absl::string_view> lines = absl::StrSplit(text, '\n');
  for (absl::string_view& line : lines) absl::ConsumeSuffix(&line, "\r");
  absl::ConsumePrefix(&lines.front(), "\xEF\xBB\xBF");
  std::vector<CsvRecord> rows;
  HONE_RETURN_IF_ERROR(
      ReadCsv(lines, 1, ',', [&](CsvRecord& row) { rows.push_back(std::move(row)); }));
  if (rows.size() < 2 || rows.front().cells.size() < 3) {
    return InvalidArgument(
        "it needs a header and rows, with commas between the parameters, the mean time and its "
        "deviation");
  }
  const size_t columns = rows.front().cells.size();
  rows.erase(rows.begin());

  RecordedSpace recorded;
  for (const CsvRecord& row : rows) {
    if (row.cells.size() != columns) {
      return InvalidArgument("line ", row.line, " has ", row.cells.size(),
                             " cells, but the header has ", columns);
    }
    std::optional<double> time = Number(row.cells[columns - 2]);
    if (time && *time <= 0) time.reset();
    if (time && (recorded.best_time_ == 0 || *time < recorded.best_time_))
      recorded.best_time_ = *time;
    recorded.times_.push_back(time);
  }
  if (recorded.best_time_ == 0) {
    return InvalidArgument("no row has a positive time in the last column but one");
  }

  Area& area = recorded.area_;
  area.listed.resize(rows.size());
  for (size_t column = 0; column + 2 < columns; ++column) AddAxis(rows, column, area);
  for (size_t i = 0; i < rows.size(); ++i) {
    const auto [first, is_new] =
        recorded.rows_.emplace(area.space.At(area.listed[i]).ToString(), i);
    if (is_new) continue;
    return InvalidArgument("line ", rows[i].line, " repeats the config of line ",
                           rows[first->second].line);
  }
  std::ranges::sort(area.listed);
  return recorded;
}

absl::StatusOr<RecordedSpace::Run> RecordedSpace::Replay(absl::string_view search_name,
                                                         int64_t trials, uint64_t seed) const {
  HONE_ASSIGN_OR_RETURN(const std::unique_ptr<Search> search,
                        MakeSearch(search_name, {area_}, seed));
  Run run;
  while (std::ssize(run.visited) < trials) {
    const double start = SteadySeconds();
    const std::optional<Config> config = search->Propose();
    if (!config) break;
    const double seconds = SteadySeconds() - start;
    run.choosing_seconds += seconds;
    run.slowest_choice_seconds = std::max(run.slowest_choice_seconds, seconds);

    const int64_t row = run.visited.emplace_back(rows_.at(config->ToString()));
    search->Observe(*config, times_[row]);
    if (times_[row])
      run.fraction_of_best = std::max(run.fraction_of_best, best_time_ / *times_[row]);
  }
  return run;
}

}  // namespace hone
