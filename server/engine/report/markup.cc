#include "server/engine/report/markup.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "base/utf8.h"
#include "base/words.h"
#include "kernels/core/config.h"

namespace hone::report {
namespace {

constexpr double kWidth = 1000, kHeight = 230, kLeft = 70, kRight = 985, kTop = 22, kBottom = 192;
constexpr size_t kMaxDots = 400;
// Slower trials sit on the top edge, so that they do not flatten the part that matters.
constexpr double kMaxRange = 16;

bool Timed(const db::Trial& trial) {
  return trial.outcome == db::Outcome::kOk && trial.kernel_us > 0;
}

// 1, 2 or 5 times a power of ten, and at least `least`.
double RoundStep(double least) {
  const double power = std::pow(10, std::floor(std::log10(least)));
  for (const double factor : {1, 2, 5}) {
    if (factor * power >= least) return factor * power;
  }
  return 10 * power;
}

// Trials across, and time upwards on a logarithmic scale.
struct Axes {
  double X(double trial) const { return kLeft + (kRight - kLeft) * (trial - 0.5) / trials; }
  double Y(double us) const {
    return kBottom -
           (kBottom - kTop) * std::clamp(std::log(us / low) / std::log(high / low), 0.0, 1.0);
  }

  // Even steps over a narrow range, and 1, 2, 5, 10 over a wide one.
  std::vector<double> Ticks() const {
    std::vector<double> ticks;
    const bool wide = high > 5 * low;
    const double step = RoundStep((high - low) / 5);
    for (double us = wide ? RoundStep(low) : step * std::ceil(low / step); us <= high;
         us = wide ? RoundStep(1.5 * us) : us + step) {
      ticks.push_back(us);
    }
    return ticks;
  }

  std::string Draw() const {
    std::string svg;
    for (const double us : Ticks()) {
      const double y = Y(us);
      absl::StrAppendFormat(
          &svg,
          "<path class=grid d='M%.0f %.1fH%.0f'/><text x=%.0f y=%.1f text-anchor=end>%s</text>",
          kLeft, y, kRight, kLeft - 8, y + 4, Time(us));
    }
    const int every = RoundStep(std::max(1.0, trials / 12));
    for (int trial = every; trial <= trials; trial += every) {
      absl::StrAppendFormat(&svg, "<text x=%.1f y=%.0f text-anchor=middle>%d</text>", X(trial),
                            kBottom + 17, trial);
    }
    absl::StrAppendFormat(&svg,
                          "<path class=axis d='M%.0f %.0fH%.0f'/><text x=%.0f y=%.0f "
                          "text-anchor=middle>trials</text>",
                          kLeft, kBottom, kRight, (kLeft + kRight) / 2, kBottom + 34);
    return svg;
  }

  double trials, low, high;
};

struct ValueOrder {
  bool operator()(const Value& a, const Value& b) const {
    return std::tie(a.word, a.number) < std::tie(b.word, b.number);
  }
};

// The times of the trials that had each value of one parameter.
struct Effect {
  // How much the best time changes from the best value to the worst.
  double Range() const {
    double best = INFINITY, worst = 0;
    for (const auto& [value, all] : times) {
      best = std::min(best, std::ranges::min(all));
      worst = std::max(worst, std::ranges::min(all));
    }
    return worst / best;
  }

  std::string name;
  Value serving = 0;
  std::map<Value, std::vector<double>, ValueOrder> times;
};

std::vector<Effect> EffectsOf(const ProblemReport& problem) {
  const Config serving = Config::Parse(problem.entry.config).value_or(Config());
  std::vector<Effect> effects = {{"family", serving.family()}};
  for (const auto& [name, value] : serving.settings()) effects.push_back({name, value});
  for (const db::Trial& trial : problem.trials) {
    const absl::StatusOr<Config> config = Config::Parse(trial.config);
    if (!config.ok() || !Timed(trial)) continue;
    effects[0].times[config->family()].push_back(trial.kernel_us);
    for (size_t i = 1; i < effects.size() && config->family() == serving.family(); ++i) {
      if (const Value* value = config->Find(effects[i].name))
        effects[i].times[*value].push_back(trial.kernel_us);
    }
  }
  std::erase_if(effects, [](const Effect& effect) { return effect.times.size() < 2; });
  std::ranges::stable_sort(effects, std::greater(), &Effect::Range);
  return effects;
}

std::string EffectChart(const Effect& effect, double best_us) {
  constexpr double kRow = 19, kStart = 78, kLength = 108;
  std::string rows;
  double y = 0;
  for (auto [value, times] : effect.times) {
    std::ranges::sort(times);
    const double best = best_us / times[0], median = best_us / times[times.size() / 2];
    const std::string label = Escape(value.ToString());
    absl::StrAppendFormat(
        &rows,
        "<g class='%s'><title>%s: best %s, median %s, %d trials</title>"
        "<text x=%.0f y=%.0f text-anchor=end>%s</text><rect x=%.0f y=%.0f width=%.1f height=13 "
        "rx=2 />"
        "<path class=median d='M%.1f %.0fv13'/><text x=%.1f y=%.0f>%.0f%%</text></g>",
        value == effect.serving ? "serving" : "other", label, Time(times[0]),
        Time(best_us / median), times.size(), kStart - 6, y + 13, label, kStart, y + 2,
        kLength * best, kStart + kLength * median, y + 2, kStart + kLength * best + 5, y + 13,
        100 * best);
    y += kRow;
  }
  return absl::StrFormat(
      "<figure><figcaption>%s</figcaption><svg viewBox='0 0 236 %.0f' role=img>%s</svg></figure>",
      Escape(effect.name), y, rows);
}

std::pair<double, double> FastestAndSlowest(const ProblemReport& problem) {
  double fastest = INFINITY, slowest = 0;
  for (const db::Trial& trial : problem.trials) {
    if (!Timed(trial)) continue;
    fastest = std::min(fastest, trial.kernel_us);
    slowest = std::max(slowest, trial.kernel_us);
  }
  return {fastest, slowest};
}

}  // namespace

std::string Escape(absl::string_view text) {
  return absl::StrReplaceAll(
      Printable(text),
      {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"\"", "&quot;"}, {"'", "&#39;"}});
}

std::string Figure(absl::string_view value, absl::string_view meaning) {
  return absl::StrCat("<div><b>", value, "</b><span class=note>", Escape(meaning), "</span></div>");
}

std::string Time(double microseconds) {
  return absl::StrReplaceAll(FormatMicroseconds(microseconds), {{"-", "–"}, {"us", "µs"}});
}

std::string Rate(double per_second, absl::string_view unit) {
  const bool tera = per_second >= 999.5e9;
  return absl::StrCat(ThreeDigits(per_second / (tera ? 1e12 : 1e9)), tera ? " T" : " G", unit);
}

std::string ProgressChart(const ProblemReport& problem) {
  const auto [fastest, slowest] = FastestAndSlowest(problem);
  if (!std::isnormal(fastest * slowest)) return "";
  // Its own trial, since the entry's figure is from later rounds, when the machine may be faster.
  const auto own =
      std::ranges::find(problem.trials, problem.entry.default_config, &db::Trial::config);
  const double default_us = own == problem.trials.end() ? 0 : own->kernel_us;
  const double top = std::min(slowest, kMaxRange * fastest);
  const Axes axes = {static_cast<double>(problem.trials.size()), fastest / 1.12, top * 1.05};

  std::string svg = axes.Draw(), line;
  if (default_us > 0 && default_us <= axes.high) {
    absl::StrAppendFormat(&svg, "<path class=default d='M%.0f %.1fH%.0f'/>", kLeft,
                          axes.Y(default_us), kRight);
  }
  const size_t every = CeilDiv(problem.trials.size(), kMaxDots);
  double best = INFINITY;
  for (size_t i = 0; i < problem.trials.size(); ++i) {
    const db::Trial& trial = problem.trials[i];
    const double x = axes.X(i + 1);
    const bool improves = Timed(trial) && trial.kernel_us < best;
    if (improves) {
      best = trial.kernel_us;
      absl::StrAppendFormat(&line, "%s%.1f%s%.1f", line.empty() ? "M" : "H", x,
                            line.empty() ? " " : "V", axes.Y(best));
    }
    if (!improves && i % every != 0) continue;
    if (Timed(trial)) {
      absl::StrAppendFormat(&svg,
                            "<circle class=%s cx=%.1f cy=%.1f r=3.2><title>%s: %s</title></circle>",
                            improves ? "record" : "trial", x, axes.Y(trial.kernel_us),
                            Escape(trial.config), Time(trial.kernel_us));
    } else {
      absl::StrAppendFormat(
          &svg, "<path class=failed d='M%.1f 5l7 7m0 -7l-7 7'><title>%s: %s</title></path>",
          x - 3.5, Escape(trial.config), db::NameOf(trial.outcome));
    }
  }
  return absl::StrFormat(
      "<svg class=progress viewBox='0 0 %.0f %.0f' role=img aria-label='Best time against trials'>"
      "%s<path class=best d='%sH%.0f'/></svg>",
      kWidth, kHeight, svg, line, kRight);
}

std::string EffectCharts(const ProblemReport& problem) {
  const double fastest = FastestAndSlowest(problem).first;
  std::string html;
  for (const Effect& effect : EffectsOf(problem)) html += EffectChart(effect, fastest);
  return html;
}

}  // namespace hone::report
