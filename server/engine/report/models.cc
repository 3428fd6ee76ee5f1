// The report's tables of users' models, one for each size at which a model was timed.

#include <algorithm>
#include <map>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "server/engine/report/markup.h"

namespace hone::report {

std::string ModelTables(const std::vector<TimedPiece>& pieces) {
  std::map<std::string, std::vector<const TimedPiece*>> runs;
  for (const TimedPiece& piece : pieces) {
    const db::PieceTime& t = piece.time;
    runs[absl::StrCat("<h2>", Escape(t.run), "</h2><p class=note>", Escape(t.runtime), " on <code>",
                      Escape(t.subject.key.model), "</code></p>\n")]
        .push_back(&piece);
  }
  std::string html;
  for (auto& [heading, rows] : runs) {
    const db::PieceTime& latest = rows.front()->time;
    absl::StrAppend(&html, heading, "<div class=figures>",
                    Figure(Time(latest.before_us), "without hone"),
                    Figure(Time(latest.after_us), "with hone"),
                    "</div><div class=scroll><table><thead><tr><th>Problem<th>Nodes<th>Count"
                    "<th>Share of the time<th>Without hone<th>With hone<th>Run by</thead>\n");
    std::ranges::stable_sort(rows, {}, [](const TimedPiece* row) { return -row->time.rival_us; });
    for (const TimedPiece* row : rows) {
      const db::PieceTime& t = row->time;
      absl::StrAppend(&html, "<tr><td>", Escape(t.subject.problem), "<td>", Escape(t.nodes), "<td>",
                      t.count, absl::StrFormat("<td>%.1f%%<td>", 100 * t.rival_us / t.before_us),
                      Time(t.rival_us), "<td>", Time(t.own_us), "<td>",
                      row->is_taken ? "hone" : Escape(t.runtime), "\n");
    }
    html += "</table></div>\n";
  }
  return html;
}

}  // namespace hone::report
