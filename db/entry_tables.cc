#include "db/entry_tables.h"

#include <algorithm>
#include <set>
#include <tuple>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "db/shape_index.h"

namespace hone::db {
namespace {

constexpr char kSelectTrials[] =
    "SELECT id, at, config, driver, digest, purpose, outcome, reason, kernel_us, seconds, "
    "imported, noisy, speedup FROM trials WHERE entry = ? ";

Trial TrialFrom(Row& row) {
  return {.id = row.Text(),
          .at = row.Time(),
          .config = row.Text(),
          .stamp = {row.Text(), row.Text()},
          .purpose = PurposeNamed(row.Text()).value_or(Purpose::kSearch),
          .outcome = OutcomeNamed(row.Text()).value_or(Outcome::kWrong),
          .reason = row.Text(),
          .kernel_us = row.Real(),
          .seconds = row.Real(),
          .imported = row.Int() != 0,
          .noisy = row.Int() != 0,
          .speedup = row.Real()};
}

absl::Status AdvanceGeneration(Connection& connection) {
  return connection.Run("UPDATE generation SET value = value + 1");
}

}  // namespace

std::string EncodeSizes(absl::Span<const int64_t> sizes) {
  return absl::StrJoin(sizes, " ", [](std::string* out, int64_t size) {
    absl::StrAppend(out, absl::Dec(size, absl::kZeroPad15));
  });
}

std::vector<int64_t> DecodeSizes(absl::string_view text) {
  std::vector<int64_t> sizes;
  for (const absl::string_view word : absl::StrSplit(text, ' ')) {
    if (int64_t size; absl::SimpleAtoi(word, &size)) sizes.push_back(size);
  }
  return sizes;
}

bool Matches(const Filter& filter, const Key& key) {
  const std::pair<absl::string_view, absl::string_view> words = absl::StrSplit(key.kind, ' ');
  return (filter.models.empty() || std::ranges::count(filter.models, key.model) > 0) &&
         (filter.op.empty() || filter.op == words.first) &&
         (filter.dtype.empty() || filter.dtype == words.second);
}

absl::StatusOr<std::optional<int64_t>> FindRow(Connection& connection, const Key& key) {
  return connection.Int(
      "SELECT e.row FROM kinds k JOIN entries e ON e.kind = k.row "
      "WHERE k.model = ? AND k.kind = ? AND e.sizes = ?",
      {key.model, key.kind, EncodeSizes(key.sizes)});
}

absl::StatusOr<std::optional<int64_t>> FindKindRow(Connection& connection, const Key& key) {
  return connection.Int("SELECT row FROM kinds WHERE model = ? AND kind = ?",
                        {key.model, key.kind});
}

absl::StatusOr<int64_t> FindOrAddRow(Connection& connection, const Subject& subject) {
  const Key& key = subject.key;
  HONE_ASSIGN_OR_RETURN(std::optional<int64_t> row, FindRow(connection, key));
  if (row) return *row;
  HONE_RETURN_IF_ERROR(connection.Run("INSERT OR IGNORE INTO kinds (model, kind) VALUES (?, ?)",
                                      {key.model, key.kind}));
  HONE_ASSIGN_OR_RETURN(const std::optional<int64_t> kind, FindKindRow(connection, key));
  HONE_ASSIGN_OR_RETURN(
      row, connection.Int(
               "INSERT INTO entries (id, kind, sizes, device_name, problem) "
               "VALUES (?, ?, ?, ?, ?) RETURNING row",
               {key.Id(), *kind, EncodeSizes(key.sizes), subject.device_name, subject.problem}));
  return *row;
}

absl::StatusOr<std::vector<Key>> ReadKinds(Connection& connection, const Filter& filter) {
  HONE_ASSIGN_OR_RETURN(
      std::vector<Key> kinds,
      connection.All("SELECT model, kind FROM kinds ORDER BY model, kind", {}, [](Row& row) {
        return Key{row.Text(), row.Text()};
      }));
  std::erase_if(kinds, [&](const Key& kind) { return !Matches(filter, kind); });
  return kinds;
}

absl::Status VisitRows(Connection& connection, const Filter& filter, const Key& after,
                       absl::FunctionRef<absl::StatusOr<bool>(int64_t row)> visit) {
  HONE_ASSIGN_OR_RETURN(const std::vector<Key> kinds, ReadKinds(connection, filter));
  for (const Key& kind : kinds) {
    const auto order = std::tie(kind.model, kind.kind) <=> std::tie(after.model, after.kind);
    if (order < 0) continue;
    std::string from = order == 0 ? EncodeSizes(after.sizes) : "";
    for (;;) {
      HONE_ASSIGN_OR_RETURN(
          const std::vector<int64_t> rows,
          connection.All(
              "SELECT e.row, e.sizes FROM kinds k JOIN entries e ON e.kind = k.row "
              "WHERE k.model = ?1 AND k.kind = ?2 AND e.sizes > ?3 AND (?4 = '' OR e.id = ?4) "
              "AND (?5 OR EXISTS (SELECT 1 FROM shapes WHERE entry = e.row)) "
              "ORDER BY e.sizes LIMIT 128",
              {kind.model, kind.kind, std::string(from), filter.id, int64_t{filter.unfinished}},
              [&](Row& row) {
                const int64_t found = row.Int();
                from = row.Text();
                return found;
              }));
      if (rows.empty()) break;
      for (const int64_t row : rows) {
        HONE_ASSIGN_OR_RETURN(const bool more, visit(row));
        if (!more) return absl::OkStatus();
      }
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<Entry> ReadEntry(Connection& connection, int64_t row) {
  Entry entry;
  HONE_RETURN_IF_ERROR(connection.Each(
      "SELECT e.id, k.model, k.kind, e.sizes, e.device_name, e.problem, e.name, e.pin, e.pinned_at "
      "FROM entries e JOIN kinds k ON e.kind = k.row WHERE e.row = ?",
      {row}, [&](Row& r) {
        entry.id = r.Text();
        entry.subject = {{r.Text(), r.Text(), DecodeSizes(r.Text())}, r.Text(), r.Text(), r.Text()};
        if (Pin pin = {r.Text(), r.Time()}; !pin.config.empty()) entry.pin = std::move(pin);
      }));
  HONE_ASSIGN_OR_RETURN(entry.verdicts, ReadVerdicts(connection, row));
  std::set<std::string> replaced;
  for (const Verdict& v : entry.verdicts) replaced.insert(v.replaces.begin(), v.replaces.end());
  std::erase_if(entry.verdicts, [&](const Verdict& v) { return replaced.contains(v.id); });
  return entry;
}

absl::StatusOr<std::vector<Trial>> ReadTrials(Connection& connection, int64_t row) {
  return connection.All(absl::StrCat(kSelectTrials, "ORDER BY at, id"), {row}, TrialFrom);
}

absl::StatusOr<std::optional<Trial>> ReadLocalTrial(Connection& connection, int64_t row,
                                                    absl::string_view config, const Stamp& stamp) {
  std::optional<Trial> trial;
  HONE_RETURN_IF_ERROR(connection.Each(
      absl::StrCat(kSelectTrials,
                   "AND config = ? AND driver = ? AND digest = ? AND NOT imported "
                   "ORDER BY at DESC LIMIT 1"),
      {row, config, stamp.driver, stamp.digest}, [&](Row& r) { trial = TrialFrom(r); }));
  return trial;
}

absl::StatusOr<std::vector<Verdict>> ReadVerdicts(Connection& connection, int64_t row) {
  return connection.All(
      "SELECT id, at, replaces, config, driver, digest, kernel_us, default_config, default_us, "
      "budget, noisy FROM verdicts WHERE entry = ? ORDER BY id",
      {row}, [](Row& r) {
        return Verdict{.id = r.Text(),
                       .at = r.Time(),
                       .replaces = absl::StrSplit(r.Text(), ' ', absl::SkipEmpty()),
                       .config = r.Text(),
                       .stamp = {r.Text(), r.Text()},
                       .kernel_us = r.Real(),
                       .default_config = r.Text(),
                       .default_us = r.Real(),
                       .budget = r.Text(),
                       .noisy = r.Int() != 0};
      });
}

absl::StatusOr<std::vector<Peak>> ReadPeaks(Connection& connection) {
  return connection.All(
      "SELECT model, dtype, bytes_per_second, flops FROM peaks ORDER BY model, dtype", {},
      [](Row& r) {
        return Peak{r.Text(), r.Text(), r.Real(), r.Real()};
      });
}

absl::Status AddTrial(Connection& connection, int64_t row, const Trial& t) {
  // Every daemon on this cache must hear of a config that has failed, or has been raced.
  if ((t.outcome != Outcome::kOk || t.speedup > 0) && !t.imported)
    HONE_RETURN_IF_ERROR(AdvanceGeneration(connection));
  return connection.Run("INSERT INTO trials VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                        {row, t.id, t.at, t.config, t.stamp.driver, t.stamp.digest,
                         NameOf(t.purpose), NameOf(t.outcome), t.reason, t.kernel_us, t.seconds,
                         int64_t{t.imported}, int64_t{t.noisy}, t.speedup});
}

absl::Status RemoveTrials(Connection& connection, int64_t row) {
  HONE_RETURN_IF_ERROR(connection.Run("DELETE FROM trials WHERE entry = ?", {row}));
  return AdvanceGeneration(connection);
}

absl::Status AddVerdict(Connection& connection, int64_t row, const Verdict& v) {
  return connection.Run(
      "INSERT INTO verdicts VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
      {row, v.id, v.at, absl::StrJoin(v.replaces, " "), v.config, v.stamp.driver, v.stamp.digest,
       v.kernel_us, v.default_config, v.default_us, v.budget, int64_t{v.noisy}});
}

absl::Status WritePin(Connection& connection, int64_t row, const std::optional<Pin>& pin) {
  const Pin stored = pin.value_or(Pin());
  return connection.Run("UPDATE entries SET pin = ?, pinned_at = ? WHERE row = ?",
                        {stored.config, stored.at, row});
}

absl::Status RaisePeak(Connection& connection, const Peak& peak) {
  return connection.Run(
      "INSERT INTO peaks VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO UPDATE "
      "SET bytes_per_second = max(bytes_per_second, ?3), flops = max(flops, ?4)",
      {peak.model, peak.dtype, peak.bytes_per_second, peak.flops});
}

absl::Status Publish(Connection& connection, int64_t row, const Key& key) {
  HONE_ASSIGN_OR_RETURN(
      const std::optional<int64_t> kind,
      connection.Int("SELECT kind FROM entries WHERE row = ?1 "
                     "AND (pin != '' OR EXISTS (SELECT 1 FROM verdicts WHERE entry = ?1))",
                     {row}));
  HONE_RETURN_IF_ERROR(kind ? IndexShape(connection, row, *kind, key.sizes)
                            : UnindexShape(connection, row));
  return AdvanceGeneration(connection);
}

absl::Status RemoveRow(Connection& connection, int64_t row) {
  HONE_RETURN_IF_ERROR(UnindexShape(connection, row));
  HONE_ASSIGN_OR_RETURN(const std::optional<int64_t> kind,
                        connection.Int("DELETE FROM entries WHERE row = ? RETURNING kind", {row}));
  HONE_RETURN_IF_ERROR(connection.Run(
      "DELETE FROM kinds WHERE row = ?1 AND NOT EXISTS (SELECT 1 FROM entries WHERE kind = ?1)",
      {kind.value_or(0)}));
  return AdvanceGeneration(connection);
}

}  // namespace hone::db
