// One SQLite connection, with statuses for errors and its statements kept prepared.

#ifndef HONE_DB_CONNECTION_H_
#define HONE_DB_CONNECTION_H_

#include <cstdint>
#include <initializer_list>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <type_traits>
#include <variant>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/strings/string_view.h"
#include "absl/time/time.h"
#include "base/status.h"

struct sqlite3;
struct sqlite3_stmt;

namespace hone::db {

// A time is stored as microseconds since 1970.
using Parameter = std::variant<std::nullptr_t, int64_t, double, absl::string_view, absl::Time>;
using Parameters = std::initializer_list<Parameter>;

// Each call takes the next column.
class Row {
 public:
  explicit Row(sqlite3_stmt* statement) : statement_(statement) {}

  int64_t Int();
  double Real();
  std::string Text();
  absl::Time Time() { return absl::FromUnixMicros(Int()); }

 private:
  sqlite3_stmt* statement_;
  int column_ = 0;
};

// Whether the disk or another process got in the way, so that the same work may succeed later.
bool IsPassingFault(const absl::Status& status);
absl::Status PassingFault(absl::Status status);

// For one thread at a time. A damaged file is DATA_LOSS, and a full disk RESOURCE_EXHAUSTED.
class Connection {
 public:
  enum class Mode { kReadWrite, kReadOnly, kImmutable };

  static absl::StatusOr<std::unique_ptr<Connection>> Open(const std::string& file, Mode mode);
  ~Connection();

  sqlite3* handle() const { return handle_; }

  // Of the file as it lies on the disk. Closing any other descriptor of it would drop the locks of
  // every connection in the process.
  std::string FirstBytes(int count);

  // Runs statements that have no parameters.
  absl::Status Script(const std::string& sql);

  // `visit` must not run the same statement.
  absl::Status Each(const std::string& sql, Parameters parameters,
                    absl::FunctionRef<void(Row&)> visit);

  // Returns the number of rows changed.
  absl::StatusOr<int64_t> Change(const std::string& sql, Parameters parameters = {});

  absl::Status Run(const std::string& sql, Parameters parameters = {}) {
    return Change(sql, parameters).status();
  }

  // The first column of the last row, if there is a row.
  absl::StatusOr<std::optional<int64_t>> Int(const std::string& sql, Parameters parameters = {});

  template <typename Read, typename T = std::invoke_result_t<Read, Row&>>
  absl::StatusOr<std::vector<T>> All(const std::string& sql, Parameters parameters, Read read) {
    std::vector<T> rows;
    HONE_RETURN_IF_ERROR(Each(sql, parameters, [&](Row& row) { rows.push_back(read(row)); }));
    return rows;
  }

  // Commits if `body` succeeds, and otherwise rolls back.
  enum class Lock { kRead, kWrite };
  absl::Status Transaction(Lock lock, absl::FunctionRef<absl::Status(Connection&)> body);

 private:
  Connection(std::string file, sqlite3* handle) : file_(std::move(file)), handle_(handle) {}
  absl::Status LastError() const;

  const std::string file_;
  sqlite3* const handle_;
  std::map<std::string, sqlite3_stmt*> statements_;
};

}  // namespace hone::db

#endif  // HONE_DB_CONNECTION_H_
