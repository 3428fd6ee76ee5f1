#include <algorithm>
#include <cmath>
#include <map>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "absl/types/span.h"
#include "server/engine/report/markup.h"
#include "server/engine/report/report.css.inc"
#include "server/engine/report/report.h"

namespace hone {
namespace {

using report::Escape;
using report::Figure;
using report::Rate;
using report::Time;
using Problems = absl::Span<const ProblemReport>;

std::string Title(const CacheEntry& entry) {
  return Escape(absl::StrCat(entry.name, entry.name.empty() ? "" : ": ",
                             absl::StrReplaceAll(entry.problem, {{" --shape", ""}})));
}

std::string Tags(const CacheEntry& entry) {
  return absl::StrCat(entry.pinned ? "<span class=tag>pinned</span>" : "",
                      entry.stale ? "<span class='tag stale'>stale</span>" : "",
                      entry.noisy ? "<span class='tag stale'>noisy</span>" : "");
}

std::string Gauge(absl::string_view style, absl::string_view label, double fill) {
  if (fill <= 0) return "<td class=gauge>–</td>";
  return absl::StrFormat(
      "<td class='gauge %s'><span>%s</span><u><i style='width:%.1f%%'></i></u></td>", style, label,
      100 * std::min(fill, 1.0));
}

std::string Figures(Problems problems) {
  double log_sum = 0, bytes_per_second = 0;
  int compared = 0;
  std::map<std::string, double> flops;
  for (const ProblemReport& problem : problems) {
    if (problem.Speedup() > 0) {
      log_sum += std::log(problem.Speedup());
      ++compared;
    }
    if (!problem.peak) continue;
    bytes_per_second = std::max(bytes_per_second, problem.peak->bytes_per_second);
    if (problem.flops > 0) flops[problem.peak->dtype] = problem.peak->flops;
  }
  std::string html =
      Figure(absl::StrCat(problems.size()), problems.size() == 1 ? "problem" : "problems");
  if (compared > 0) {
    html +=
        Figure(absl::StrFormat("%.2f×", std::exp(log_sum / compared)), "speed-up, geometric mean");
  }
  if (bytes_per_second > 0) html += Figure(Rate(bytes_per_second, "B/s"), "measured memory limit");
  for (const auto& [dtype, rate] : flops) {
    html += Figure(Rate(rate, "FLOP/s"), absl::StrCat("measured ", dtype, " limit"));
  }
  return absl::StrCat("<div class=figures>", html, "</div>\n");
}

std::string Speed(const ProblemReport& problem) {
  const double seconds = problem.entry.kernel_us * 1e-6;
  if (seconds <= 0) return "–";
  return problem.BoundByArithmetic() ? Rate(problem.flops / seconds, "FLOP/s")
                                     : Rate(problem.bytes / seconds, "B/s");
}

std::string Table(Problems problems) {
  double most = 2;
  for (const ProblemReport& problem : problems) most = std::max(most, problem.Speedup());
  std::string html =
      "<div class=scroll><table><thead><tr><th>Problem<th>Default<th>Tuned"
      "<th class=gauge>Speed-up over the default<th>Speed<th class=gauge>Share of the device's "
      "limit</thead>\n";
  for (const ProblemReport& problem : problems) {
    const CacheEntry& entry = problem.entry;
    const double share = std::min(problem.ShareOfLimit(), 1.0);
    absl::StrAppend(
        &html, "<tr><td>",
        problem.trials.empty() ? Title(entry)
                               : absl::StrCat("<a href='#e", entry.id, "'>", Title(entry), "</a>"),
        Tags(entry), "<td>", Time(entry.default_us), "<td>", Time(entry.kernel_us),
        Gauge("", absl::StrFormat("%.2f×", problem.Speedup()), problem.Speedup() / most), "<td>",
        Speed(problem), Gauge("limit", absl::StrFormat("%.0f%%", 100 * share), share), "\n");
  }
  return html +
         "</table></div><p class=note>A problem's limit is the device's arithmetic (FLOP/s) or its "
         "main memory (B/s), whichever binds it first. One that fits in a processor's cache "
         "can outrun main memory, and then counts as reaching the limit.</p>\n";
}

std::string Article(const ProblemReport& problem) {
  const CacheEntry& entry = problem.entry;
  const int64_t passed = std::ranges::count(problem.trials, db::Outcome::kOk, &db::Trial::outcome);
  const int64_t failed = std::ssize(problem.trials) - passed;
  std::string html = absl::StrCat(
      "<article id='e", entry.id, "'><h3>", Title(entry), Tags(entry), "</h3><p><code>",
      Escape(entry.config), "</code></p><p class=note>", Time(entry.kernel_us),
      " against the default's ", Time(entry.default_us), " · ", problem.trials.size(), " trials",
      failed > 0 ? absl::StrCat(", ", failed, " failed") : "", " · tuned ",
      absl::FormatTime("%Y-%m-%d", entry.tuned_at, absl::UTCTimeZone()), " · entry ", entry.id,
      "</p>\n");
  if (const std::string chart = report::ProgressChart(problem); !chart.empty()) {
    absl::StrAppend(&html,
                    "<h4>Best time against trials</h4><p class=note>A dot is a trial, the line is "
                    "the best so far, and the dashes are the default.",
                    failed > 0 ? " A cross is a trial that failed." : "", "</p><div class=scroll>",
                    chart, "</div>\n");
  }
  if (const std::string charts = report::EffectCharts(problem); !charts.empty()) {
    absl::StrAppend(&html,
                    "<h4>Each parameter's effect</h4><p class=note>A bar is the best speed seen "
                    "with that value, as a share of the best of all; its tick is the median. Blue "
                    "is the value that serves.</p><div class=effects>",
                    charts, "</div>\n");
  }
  return html + "</article>\n";
}

std::vector<Problems> ByDevice(Problems problems) {
  std::vector<Problems> groups;
  while (!problems.empty()) {
    const size_t count = std::ranges::count(
        problems, problems[0].entry.device_model,
        [](const ProblemReport& p) -> const std::string& { return p.entry.device_model; });
    groups.push_back(problems.first(count));
    problems.remove_prefix(count);
  }
  return groups;
}

std::string DeviceName(const CacheEntry& entry) {
  return Escape(entry.device.empty() ? entry.device_name
                                     : absl::StrCat(entry.device, ": ", entry.device_name));
}

}  // namespace

std::string RenderReport(const ReportData& data) {
  std::string html = absl::StrCat(
      "<!DOCTYPE html>\n<html lang=en><head><meta charset=utf-8>"
      "<meta name=viewport content='width=device-width, initial-scale=1'>"
      "<title>hone tuning report</title><style>\n",
      kReportSource, "</style></head><body><h1>hone tuning report</h1><p class=note>",
      absl::FormatTime("%Y-%m-%d %H:%M UTC", data.at, absl::UTCTimeZone()), "</p>\n");
  if (data.problems.empty()) {
    html +=
        "<p>Nothing is tuned yet. Start with <code>hone tune</code> or <code>hone "
        "sweep</code>.</p>\n";
  }
  if (data.left_out > 0) {
    absl::StrAppend(&html, "<p>", data.left_out,
                    " more problems are not shown. Ask for one device, operator or dtype.</p>\n");
  }
  html += report::ModelTables(data.pieces);
  const std::vector<Problems> devices = ByDevice(data.problems);
  for (const Problems problems : devices) {
    const CacheEntry& first = problems[0].entry;
    absl::StrAppend(&html, "<h2>", DeviceName(first), "</h2><p class=note>Cached as <code>",
                    Escape(first.device_model), "</code>",
                    first.driver.empty() ? "" : ", with the driver ", Escape(first.driver),
                    "</p>\n", Figures(problems), Table(problems));
  }
  for (const Problems problems : devices) {
    std::string articles;
    for (const ProblemReport& problem : problems) {
      if (!problem.trials.empty()) articles += Article(problem);
    }
    if (articles.empty()) continue;
    absl::StrAppend(&html, "<h2>Searches on ", DeviceName(problems[0].entry), "</h2>\n", articles);
  }
  return html + "</body></html>\n";
}

}  // namespace hone
