#include "bench/report.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "kernels/core/problem_text.h"
#include "kernels/matmul/matmul.h"

namespace hone::bench {
namespace {

using Line = std::vector<std::string>;

// The first line is the header. Columns from `first_number` on are aligned to the right.
std::string Table(std::vector<Line> lines, size_t first_number) {
  if (lines.size() == 1) return "";
  std::vector<int> widths(lines.front().size(), 3);
  for (const Line& line : lines) {
    for (size_t i = 0; i < line.size(); ++i) widths[i] = std::max<int>(widths[i], line[i].size());
  }
  Line rule;
  for (size_t i = 0; i < widths.size(); ++i) {
    rule.push_back(std::string(widths[i] - 1, '-') + (i < first_number ? '-' : ':'));
  }
  lines.insert(lines.begin() + 1, rule);
  std::string text = "\n";
  for (const Line& line : lines) {
    for (size_t i = 0; i < line.size(); ++i) {
      absl::StrAppendFormat(&text, "| %*s ", i < first_number ? -widths[i] : widths[i], line[i]);
    }
    text += "|\n";
  }
  return text;
}

std::string Time(const Timing* timing) {
  if (timing == nullptr) return "";
  const double time = timing->microseconds;
  return absl::StrFormat("%.*f", time < 10 ? 2 : time < 1000 ? 1 : 0, time);
}

std::string Ratio(double ratio) { return ratio == 0 ? "" : absl::StrFormat("%.2f", ratio); }

double Speed(const Row& row, const char* name) {
  const Timing* hone = row.Find(name);
  const Timing* peer = row.FastestLibrary();
  return hone != nullptr && peer != nullptr ? peer->microseconds / hone->microseconds : 0;
}

std::string TimesTable(const Results& results) {
  Line timed = {kTuned, kUntuned};
  for (const auto& [name, version] : results.peer_versions) timed.push_back(name);
  const bool has_plain =
      std::ranges::any_of(results.rows, [](const Row& row) { return row.RelativeToPlain() > 0; });
  std::vector<Line> lines = {{"problem"}};
  lines[0].insert(lines[0].end(), timed.begin(), timed.end());
  lines[0].insert(lines[0].end(), {"tuned speed", "untuned speed", "of limit"});
  if (has_plain) lines[0].push_back("of plain");
  for (const Row& row : results.rows) {
    Line& line = lines.emplace_back(Line{Label(row.problem)});
    for (const std::string& name : timed) line.push_back(Time(row.Find(name)));
    line.push_back(Ratio(Speed(row, kTuned)));
    line.push_back(Ratio(Speed(row, kUntuned)));
    line.push_back(absl::StrFormat("%.0f%% %s", 100 * row.ShareOfLimit(), row.Limit()));
    if (has_plain) line.push_back(Ratio(row.RelativeToPlain()));
  }
  return Table(lines, 1);
}

std::string ConfigsTable(const Results& results) {
  std::vector<Line> lines = {{"problem", "run", "config", "time"}};
  for (const Row& row : results.rows) {
    for (const Timing& timing : row.timings) {
      if (timing.kind != Timing::Kind::kHone || timing.name == kUntuned) continue;
      lines.push_back({Label(row.problem), timing.name, timing.config, Time(&timing)});
    }
  }
  return Table(lines, 3);
}

std::string SummaryTable(const Results& results) {
  std::vector<Line> lines = {
      {"problems", "hone", "peer", "rows", "geometric mean", "floor", "won"}};
  for (const Summary& s : results.Summaries()) {
    lines.push_back({s.group, s.hone, s.peer, absl::StrCat(s.rows), Ratio(s.geometric_mean),
                     Ratio(s.floor), absl::StrCat(s.won)});
  }
  return Table(lines, 3);
}

}  // namespace

std::string Label(const Problem& problem) {
  std::vector<std::string> words;
  for (const auto& [name, value] : OptionsOf(problem)) {
    const bool is_obvious = name == "op" || name == "shape" || name == "dtype";
    words.push_back(is_obvious ? value : value == "true" ? name : absl::StrCat(name, "=", value));
  }
  return absl::StrJoin(words, " ");
}

std::string FormatTables(const Results& results) {
  const DeviceInfo& device = results.device;
  std::string text =
      absl::StrCat(device.id, ": ", device.name, ", ", device.compute_units,
                   device.is_gpu ? " compute units, " : " threads, ", device.isa, "\n");
  if (!results.peer_versions.empty()) {
    absl::StrAppend(&text,
                    "Peers: ", absl::StrJoin(results.peer_versions, ", ", absl::PairFormatter(" ")),
                    "\n");
  }
  std::map<DType, DeviceLimits> limits;
  for (const Row& row : results.rows) {
    const Matmul* matmul = row.problem.form<Matmul>();
    if (row.problem.flops() > 0 || limits.empty())
      limits.emplace(matmul ? matmul->real : row.problem.dtype(), row.limits);
  }
  for (const auto& [dtype, limit] : limits) {
    absl::StrAppendFormat(&text, "Limits for %s: %.0f GFLOP/s, %.1f GB/s\n", NameOf(dtype),
                          limit.flops / 1e9, limit.bytes_per_second / 1e9);
  }
  absl::StrAppend(
      &text, "Times are median microseconds. A speed is the fastest peer's time over hone's.\n",
      ConfigsTable(results), TimesTable(results), SummaryTable(results));
  for (const Row& row : results.rows) {
    for (const Timing& timing : row.timings) {
      if (timing.fault.empty()) continue;
      const std::string way = timing.config.empty() ? "" : absl::StrCat(" (", timing.config, ")");
      absl::StrAppend(&text, "\n", timing.name, way, " failed on ", Label(row.problem), ": ",
                      timing.fault, "\n");
    }
  }
  return text;
}

std::string FormatJson(const Results& results) {
  using Json = nlohmann::ordered_json;
  const DeviceInfo& device = results.device;
  Json json = {{"device",
                {{"id", device.id},
                 {"name", device.name},
                 {"compute_units", device.compute_units},
                 {"isa", device.isa}}},
               {"peers", results.peer_versions},
               {"rows", Json::array()},
               {"summaries", Json::array()}};
  for (const Row& row : results.rows) {
    Json timings = Json::array();
    for (const Timing& t : row.timings) {
      timings.push_back(
          {{"kind", std::array{"hone", "library", "yardstick"}[static_cast<int>(t.kind)]},
           {"name", t.name},
           {"config", t.config},
           {"us", t.microseconds},
           {"fault", t.fault}});
    }
    json["rows"].push_back({{"name", row.name},
                            {"problem", FormatProblem(row.problem)},
                            {"label", Label(row.problem)},
                            {"timings", timings},
                            {"tuned_speed", Speed(row, kTuned)},
                            {"untuned_speed", Speed(row, kUntuned)},
                            {"limit", absl::AsciiStrToLower(row.Limit())},
                            {"share_of_limit", row.ShareOfLimit()},
                            {"relative_to_plain", row.RelativeToPlain()}});
  }
  for (const Summary& s : results.Summaries()) {
    json["summaries"].push_back({{"group", s.group},
                                 {"hone", s.hone},
                                 {"peer", s.peer},
                                 {"rows", s.rows},
                                 {"geometric_mean", s.geometric_mean},
                                 {"floor", s.floor},
                                 {"won", s.won}});
  }
  return json.dump(1) + "\n";
}

}  // namespace hone::bench
