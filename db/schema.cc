#include "db/schema.h"

#include "base/status.h"

namespace hone::db {
namespace {

constexpr int64_t kApplicationId = 0x686f6e65;  // "hone"

constexpr const char* kMigrations[] = {R"sql(
-- The entries of one row here have comparable sizes.
CREATE TABLE kinds (
  row INTEGER PRIMARY KEY,
  model TEXT NOT NULL,
  kind TEXT NOT NULL,
  UNIQUE (model, kind));

CREATE TABLE entries (
  row INTEGER PRIMARY KEY,
  id TEXT NOT NULL UNIQUE,
  kind INTEGER NOT NULL REFERENCES kinds,
  sizes TEXT NOT NULL,  -- padded with zeros, so that they sort
  device_name TEXT NOT NULL,
  problem TEXT NOT NULL,
  pin TEXT NOT NULL DEFAULT '',
  pinned_at INTEGER NOT NULL DEFAULT 0,
  UNIQUE (kind, sizes));

-- The entries that have a verdict or a pin, as points: the kind and the logarithms of the sizes.
CREATE VIRTUAL TABLE shapes USING rtree(entry, kind0, kind1, a0, a1, b0, b1, c0, c1, d0, d1);

CREATE TABLE trials (
  entry INTEGER NOT NULL REFERENCES entries ON DELETE CASCADE,
  id TEXT NOT NULL,
  at INTEGER NOT NULL,
  config TEXT NOT NULL,
  driver TEXT NOT NULL,
  digest TEXT NOT NULL,
  purpose TEXT NOT NULL,
  outcome TEXT NOT NULL,
  reason TEXT NOT NULL,
  kernel_us REAL NOT NULL,
  seconds REAL NOT NULL,
  imported INTEGER NOT NULL,
  UNIQUE (entry, id));

CREATE TABLE verdicts (
  entry INTEGER NOT NULL REFERENCES entries ON DELETE CASCADE,
  id TEXT NOT NULL,
  at INTEGER NOT NULL,
  replaces TEXT NOT NULL,  -- ids, with spaces between
  config TEXT NOT NULL,
  driver TEXT NOT NULL,
  digest TEXT NOT NULL,
  kernel_us REAL NOT NULL,
  default_config TEXT NOT NULL,
  default_us REAL NOT NULL,
  budget TEXT NOT NULL,
  UNIQUE (entry, id));

CREATE TABLE generation (value INTEGER NOT NULL);
INSERT INTO generation VALUES (0);

CREATE TABLE peaks (
  model TEXT NOT NULL,
  dtype TEXT NOT NULL,
  bytes_per_second REAL NOT NULL,
  flops REAL NOT NULL,
  PRIMARY KEY (model, dtype));

CREATE TABLE misses (
  id TEXT PRIMARY KEY,
  model TEXT NOT NULL,
  kind TEXT NOT NULL,
  sizes TEXT NOT NULL,
  device_name TEXT NOT NULL,
  problem TEXT NOT NULL,
  requests INTEGER NOT NULL,
  last_at INTEGER NOT NULL);
CREATE INDEX misses_by_use ON misses (requests, last_at);

CREATE TABLE jobs (
  id INTEGER PRIMARY KEY AUTOINCREMENT,
  kind INTEGER NOT NULL,
  state INTEGER NOT NULL DEFAULT 0,  -- never "running": a file lock says that
  signature TEXT NOT NULL,
  label TEXT NOT NULL,
  device TEXT NOT NULL,
  model TEXT NOT NULL,
  budget TEXT NOT NULL,
  requests INTEGER NOT NULL,
  created_at INTEGER NOT NULL,
  updated_at INTEGER NOT NULL,
  tasks INTEGER NOT NULL,
  tasks_done INTEGER NOT NULL DEFAULT 0,
  fraction REAL NOT NULL DEFAULT 0,
  seconds_left REAL NOT NULL DEFAULT -1,
  current TEXT NOT NULL DEFAULT '',
  error TEXT NOT NULL DEFAULT '');
CREATE INDEX jobs_by_state ON jobs (state, kind);
CREATE INDEX jobs_by_signature ON jobs (signature);

CREATE TABLE tasks (
  job INTEGER NOT NULL REFERENCES jobs ON DELETE CASCADE,
  position INTEGER NOT NULL,
  line INTEGER NOT NULL,
  name TEXT NOT NULL,
  problem TEXT NOT NULL,
  device TEXT NOT NULL,
  model TEXT NOT NULL,
  state INTEGER NOT NULL DEFAULT 0,
  config TEXT NOT NULL DEFAULT '',
  kernel_us REAL NOT NULL DEFAULT 0,
  default_us REAL NOT NULL DEFAULT 0,
  trials INTEGER NOT NULL DEFAULT 0,
  error TEXT NOT NULL DEFAULT '',
  PRIMARY KEY (job, position));
)sql",
                                       R"sql(
ALTER TABLE generation ADD COLUMN writers INTEGER NOT NULL DEFAULT 0;
ALTER TABLE entries ADD COLUMN name TEXT NOT NULL DEFAULT '';
ALTER TABLE trials ADD COLUMN noisy INTEGER NOT NULL DEFAULT 0;
ALTER TABLE trials ADD COLUMN speedup REAL NOT NULL DEFAULT 0;
ALTER TABLE verdicts ADD COLUMN noisy INTEGER NOT NULL DEFAULT 0;
ALTER TABLE tasks ADD COLUMN noisy INTEGER NOT NULL DEFAULT 0;
)sql",
                                       R"sql(
CREATE TABLE piece_times (
  entry INTEGER NOT NULL REFERENCES entries ON DELETE CASCADE,
  problem TEXT NOT NULL,
  driver TEXT NOT NULL,
  digest TEXT NOT NULL,
  config TEXT NOT NULL,
  runtime TEXT NOT NULL,
  pattern TEXT NOT NULL,
  run TEXT NOT NULL,
  nodes TEXT NOT NULL,
  count INTEGER NOT NULL,
  own_us REAL NOT NULL,
  rival_us REAL NOT NULL,
  before_us REAL NOT NULL,
  after_us REAL NOT NULL,
  UNIQUE (entry, runtime, pattern, run));
)sql"};

// What stands in for each migration after the first. Temporary views hide tables of the same names.
constexpr const char* kViews[] = {R"sql(
CREATE TEMP VIEW entries AS SELECT *, '' AS name FROM main.entries;
CREATE TEMP VIEW trials AS SELECT *, 0 AS noisy, 0 AS speedup FROM main.trials;
CREATE TEMP VIEW verdicts AS SELECT *, 0 AS noisy FROM main.verdicts;
CREATE TEMP VIEW tasks AS SELECT *, 0 AS noisy FROM main.tasks;
)sql",
                                  R"sql(
CREATE TEMP VIEW piece_times (rowid, entry, problem, driver, digest, config, runtime, pattern, run,
  nodes, count, own_us, rival_us, before_us, after_us)
  AS SELECT 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0 WHERE false;
)sql"};

}  // namespace

Migrations AllMigrations() { return kMigrations; }

absl::StatusOr<int64_t> SchemaVersion(Connection& connection, Migrations known) {
  int64_t application = 0, version = 0, tables = 0;
  HONE_RETURN_IF_ERROR(
      connection.Each("SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema) "
                      "FROM pragma_application_id, pragma_user_version",
                      {}, [&](Row& row) {
                        application = row.Int();
                        version = row.Int();
                        tables = row.Int();
                      }));
  if (application == 0 && version == 0 && tables == 0) return 0;
  if (application != kApplicationId || version < 1) {
    return FailedPrecondition("it is another program's database, not a hone cache");
  }
  if (version > std::ssize(known)) {
    return FailedPrecondition("a newer hone wrote it (schema version ", version,
                              "; this hone knows versions up to ", known.size(), ")");
  }
  return version;
}

absl::Status Migrate(Connection& connection, Migrations migrations) {
  return connection.Transaction(Connection::Lock::kWrite, [&](Connection&) -> absl::Status {
    // Read under the lock: another process may have just done the same.
    HONE_ASSIGN_OR_RETURN(const int64_t version, SchemaVersion(connection, migrations));
    for (const char* script : migrations.subspan(version)) {
      HONE_RETURN_IF_ERROR(connection.Script(script));
    }
    return connection.Script(absl::StrCat("PRAGMA application_id = ", kApplicationId,
                                          "; PRAGMA user_version = ", migrations.size()));
  });
}

absl::Status ViewAsMigrated(Connection& connection, int64_t version) {
  static_assert(std::size(kViews) + 1 == std::size(kMigrations), "each migration needs its views");
  for (int64_t next = version; next >= 1 && next < std::ssize(kMigrations); ++next) {
    HONE_RETURN_IF_ERROR(
        connection.Script(absl::StrCat("PRAGMA temp_store = MEMORY;", kViews[next - 1])));
  }
  return absl::OkStatus();
}

}  // namespace hone::db
