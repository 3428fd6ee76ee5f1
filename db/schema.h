// The cache's tables, and the way from an older file to them.

#ifndef HONE_DB_SCHEMA_H_
#define HONE_DB_SCHEMA_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "db/connection.h"

namespace hone::db {

// Script i takes a file from version i to version i + 1. A released script never changes.
using Migrations = absl::Span<const char* const>;
Migrations AllMigrations();

// 0 for an empty database. FAILED_PRECONDITION if it is another program's, or newer than `known`.
absl::StatusOr<int64_t> SchemaVersion(Connection& connection, Migrations known);

// Runs the scripts that the file lacks, all of them or none.
absl::Status Migrate(Connection& connection, Migrations migrations);

// Lets a connection read a file of that version, which it may not change, as if it were migrated.
absl::Status ViewAsMigrated(Connection& connection, int64_t version);

}  // namespace hone::db

#endif  // HONE_DB_SCHEMA_H_
