#include "db/store.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "absl/time/clock.h"
#include "base/status.h"
#include "base/utf8.h"
#include "db/database.h"
#include "db/entry_tables.h"
#include "db/shape_index.h"

namespace hone::db {
namespace {

// A compiler's log can be long, and in any encoding.
constexpr size_t kMaxReasonBytes = 2000;

std::string NewId() {
  std::random_device random;
  return absl::StrFormat("%08x%08x%08x", random(), random(), random());
}

// A page token is the last key given, so it stays good while entries come and go.
std::string TokenOf(const Key& key) {
  return absl::WebSafeBase64Escape(
      absl::StrCat(EncodeSizes(key.sizes), "\n", key.kind, "\n", key.model));
}

absl::StatusOr<Key> KeyOfToken(absl::string_view token) {
  if (token.empty()) return Key();
  std::string text;
  std::vector<std::string> parts;
  if (absl::WebSafeBase64Unescape(token, &text)) {
    parts = absl::StrSplit(text, absl::MaxSplits('\n', 2));
  }
  if (parts.size() != 3) return InvalidArgument("the page token is not one that a listing gave");
  return Key{parts[2], parts[1], DecodeSizes(parts[0])};
}

}  // namespace

Store::Store(std::unique_ptr<Database> database) : database_(std::move(database)) {}
Store::~Store() = default;

absl::StatusOr<std::unique_ptr<Store>> Store::Open(const std::filesystem::path& file,
                                                   Access access) {
  HONE_ASSIGN_OR_RETURN(auto database, Database::Open(file, access));
  return std::unique_ptr<Store>(new Store(std::move(database)));
}

absl::Status Store::Record(const Subject& subject, const Trial& trial, absl::Duration patience) {
  Trial stored = trial;
  if (!trial.reason.empty()) stored.reason = ValidUtf8(trial.reason.substr(0, kMaxReasonBytes));
  stored.id = NewId();
  stored.at = absl::Now();
  const auto add = [&](Connection& c) -> absl::Status {
    HONE_ASSIGN_OR_RETURN(const int64_t row, FindOrAddRow(c, subject));
    return AddTrial(c, row, stored);
  };
  return database_->Write(add, patience);
}

absl::Status Store::ForgetTrials(const Key& key) {
  return database_->Write([&](Connection& c) -> absl::Status {
    HONE_ASSIGN_OR_RETURN(const std::optional<int64_t> row, FindRow(c, key));
    return row ? RemoveTrials(c, *row) : absl::OkStatus();
  });
}

absl::Status Store::SetName(const Key& key, absl::string_view name) {
  return database_->Write([&](Connection& c) {
    return c.Run("UPDATE entries SET name = ?1 WHERE id = ?2 AND name != ?1", {name, key.Id()});
  });
}

absl::Status Store::Conclude(const Subject& subject, const Verdict& verdict,
                             const IsCurrent& is_current) {
  Verdict stored = verdict;
  stored.id = NewId();
  stored.at = absl::Now();
  stored.replaces.clear();
  return database_->Write([&](Connection& c) -> absl::Status {
    HONE_ASSIGN_OR_RETURN(const int64_t row, FindOrAddRow(c, subject));
    HONE_ASSIGN_OR_RETURN(const Entry entry, ReadEntry(c, row));
    for (const Verdict& earlier : entry.verdicts) {
      if (is_current(earlier.config, earlier.stamp)) stored.replaces.push_back(earlier.id);
    }
    HONE_RETURN_IF_ERROR(AddVerdict(c, row, stored));
    HONE_RETURN_IF_ERROR(
        c.Run("UPDATE entries SET problem = ? WHERE row = ?", {subject.problem, row}));
    return Publish(c, row, subject.key);
  });
}

absl::Status Store::SetPin(const Subject& subject, const std::optional<std::string>& config) {
  std::optional<Pin> pin;
  if (config) pin = Pin{*config, absl::Now()};
  return database_->Write([&](Connection& c) -> absl::Status {
    HONE_ASSIGN_OR_RETURN(const int64_t row, FindOrAddRow(c, subject));
    HONE_RETURN_IF_ERROR(WritePin(c, row, pin));
    return Publish(c, row, subject.key);
  });
}

absl::Status Store::RecordPeak(const Peak& peak) {
  return database_->Write([&](Connection& c) { return RaisePeak(c, peak); });
}

absl::StatusOr<std::vector<Peak>> Store::Peaks() const { return database_->Read(ReadPeaks); }

absl::StatusOr<std::optional<Entry>> Store::Find(const Key& key) const {
  return database_->Read([&](Connection& c) -> absl::StatusOr<std::optional<Entry>> {
    HONE_ASSIGN_OR_RETURN(const std::optional<int64_t> row, FindRow(c, key));
    if (!row) return std::nullopt;
    HONE_ASSIGN_OR_RETURN(Entry entry, ReadEntry(c, *row));
    return entry;
  });
}

absl::StatusOr<Entry> Store::Get(absl::string_view id) const {
  if (id.empty()) return InvalidArgument("the cache entry's id is empty");
  return database_->Read([&](Connection& c) -> absl::StatusOr<Entry> {
    HONE_ASSIGN_OR_RETURN(const std::vector<int64_t> rows,
                          c.All("SELECT row FROM entries WHERE id >= ?1 AND id < ?1 || 'g' LIMIT 2",
                                {absl::AsciiStrToLower(id)}, [](Row& row) { return row.Int(); }));
    if (rows.empty()) return NotFound("the cache has no entry ", id);
    if (rows.size() > 1) {
      return InvalidArgument("several cache entries start with ", id, "; give more of the id");
    }
    return ReadEntry(c, rows[0]);
  });
}

absl::StatusOr<std::vector<Trial>> Store::Trials(const Key& key) const {
  return database_->Read([&](Connection& c) -> absl::StatusOr<std::vector<Trial>> {
    HONE_ASSIGN_OR_RETURN(const std::optional<int64_t> row, FindRow(c, key));
    return row ? ReadTrials(c, *row) : std::vector<Trial>();
  });
}

absl::StatusOr<std::optional<Trial>> Store::LocalTrial(const Key& key, absl::string_view config,
                                                       const Stamp& stamp) const {
  return database_->Read([&](Connection& c) -> absl::StatusOr<std::optional<Trial>> {
    HONE_ASSIGN_OR_RETURN(const std::optional<int64_t> row, FindRow(c, key));
    return row ? ReadLocalTrial(c, *row, config, stamp) : std::optional<Trial>();
  });
}

double Distance(absl::Span<const int64_t> a, absl::Span<const int64_t> b,
                absl::Span<const double> weights) {
  double sum = 0;
  for (size_t i = 0; i < a.size() && i < b.size(); ++i) {
    const double ratio = std::max<double>(a[i], 1) / std::max<double>(b[i], 1);
    sum += std::pow((i < weights.size() ? weights[i] : 1) * std::log2(ratio), 2);
  }
  return std::sqrt(sum);
}

absl::StatusOr<std::vector<Entry>> Store::Nearest(const Key& key, int count,
                                                  absl::Span<const double> weights) const {
  return database_->Read([&](Connection& c) -> absl::StatusOr<std::vector<Entry>> {
    std::vector<Entry> entries;
    HONE_ASSIGN_OR_RETURN(const std::optional<int64_t> kind, FindKindRow(c, key));
    if (!kind) return entries;
    const auto distance = [&](const Entry& entry, size_t axes = SIZE_MAX) {
      return Distance(absl::MakeSpan(key.sizes).subspan(0, axes), entry.subject.key.sizes, weights);
    };
    // The index knows the first few sizes alone, so what it gives next is at least as far as that.
    for (int wanted = count;; wanted *= 4) {
      HONE_ASSIGN_OR_RETURN(const auto rows, NearestShapes(c, *kind, key.sizes, weights, wanted));
      entries.clear();
      for (const int64_t row : rows) {
        HONE_ASSIGN_OR_RETURN(entries.emplace_back(), ReadEntry(c, row));
      }
      if (key.sizes.size() <= kIndexedSizes || entries.empty()) return entries;
      const double unseen =
          std::ssize(rows) < wanted ? HUGE_VAL : distance(entries.back(), kIndexedSizes);
      std::ranges::stable_sort(entries, {}, distance);
      entries.resize(std::min<size_t>(count, entries.size()));
      if (distance(entries.back()) <= unseen) return entries;
    }
  });
}

absl::StatusOr<std::vector<std::string>> Store::Models() const {
  return database_->Read([](Connection& c) {
    return c.All("SELECT DISTINCT model FROM kinds ORDER BY model", {},
                 [](Row& row) { return row.Text(); });
  });
}

absl::StatusOr<std::vector<Key>> Store::Kinds(const Filter& filter) const {
  return database_->Read([&](Connection& c) { return ReadKinds(c, filter); });
}

absl::StatusOr<Page> Store::List(const Filter& filter, int count, absl::string_view after) const {
  HONE_ASSIGN_OR_RETURN(const Key start, KeyOfToken(after));
  Page page;
  HONE_RETURN_IF_ERROR(database_->Read([&](Connection& c) {
    return VisitRows(c, filter, start, [&](int64_t row) -> absl::StatusOr<bool> {
      if (std::ssize(page.entries) == std::max(count, 1)) {
        page.next = TokenOf(page.entries.back().subject.key);
        return false;
      }
      HONE_ASSIGN_OR_RETURN(page.entries.emplace_back(), ReadEntry(c, row));
      return true;
    });
  }));
  return page;
}

absl::StatusOr<int64_t> Store::Delete(absl::Span<const std::string> ids) {
  return database_->Write([&](Connection& c) -> absl::StatusOr<int64_t> {
    int64_t removed = 0;
    for (const std::string& id : ids) {
      HONE_ASSIGN_OR_RETURN(const auto row, c.Int("SELECT row FROM entries WHERE id = ?", {id}));
      if (!row) continue;
      HONE_RETURN_IF_ERROR(RemoveRow(c, *row));
      ++removed;
    }
    return removed;
  });
}

absl::StatusOr<int64_t> Store::Generation() const {
  HONE_ASSIGN_OR_RETURN(const std::optional<int64_t> value, database_->Read([](Connection& c) {
    return c.Int("SELECT value FROM generation");
  }));
  // Another file counts from another start.
  return (database_->replacements() << 40) + value.value_or(0);
}

}  // namespace hone::db
