#include "db/connection.h"

#include <sqlite3.h>

#include <cstring>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_replace.h"
#include "base/status.h"

namespace hone::db {
namespace {

constexpr int kBusyMilliseconds = 60'000;

constexpr char kPassing[] = "hone/passing-fault";

struct Binder {
  void operator()(std::nullptr_t) const { sqlite3_bind_null(statement, index); }
  void operator()(int64_t value) const { sqlite3_bind_int64(statement, index, value); }
  void operator()(double value) const { sqlite3_bind_double(statement, index, value); }
  void operator()(absl::Time value) const { (*this)(absl::ToUnixMicros(value)); }
  void operator()(absl::string_view value) const {
    // A null pointer would bind NULL.
    sqlite3_bind_text64(statement, index, value.empty() ? "" : value.data(), value.size(),
                        SQLITE_STATIC, SQLITE_UTF8);
  }

  sqlite3_stmt* statement;
  int index;
};

}  // namespace

int64_t Row::Int() { return sqlite3_column_int64(statement_, column_++); }
double Row::Real() { return sqlite3_column_double(statement_, column_++); }

std::string Row::Text() {
  const auto* text = reinterpret_cast<const char*>(sqlite3_column_text(statement_, column_));
  const int size = sqlite3_column_bytes(statement_, column_++);
  return text ? std::string(text, size) : std::string();
}

absl::StatusOr<std::unique_ptr<Connection>> Connection::Open(const std::string& file, Mode mode) {
  const std::string uri =
      absl::StrCat("file:", absl::StrReplaceAll(file, {{"%", "%25"}, {"?", "%3f"}, {"#", "%23"}}),
                   mode == Mode::kImmutable ? "?immutable=1" : "");
  const int access =
      mode == Mode::kReadWrite ? SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE : SQLITE_OPEN_READONLY;
  sqlite3* handle = nullptr;
  const int code = sqlite3_open_v2(uri.c_str(), &handle,
                                   access | SQLITE_OPEN_URI | SQLITE_OPEN_NOMUTEX, nullptr);
  std::unique_ptr<Connection> connection(new Connection(file, handle));
  if (code != SQLITE_OK) return connection->LastError();
  sqlite3_busy_timeout(handle, kBusyMilliseconds);
  return connection;
}

Connection::~Connection() {
  for (const auto& [sql, statement] : statements_) sqlite3_finalize(statement);
  sqlite3_close(handle_);
}

bool IsPassingFault(const absl::Status& status) { return status.GetPayload(kPassing).has_value(); }

absl::Status PassingFault(absl::Status status) {
  status.SetPayload(kPassing, {});
  return status;
}

std::string Connection::FirstBytes(int count) {
  sqlite3_file* file = nullptr;
  sqlite3_file_control(handle_, nullptr, SQLITE_FCNTL_FILE_POINTER, &file);
  std::string bytes(count, '\0');
  file->pMethods->xRead(file, bytes.data(), count, 0);
  return bytes;
}

absl::Status Connection::LastError() const {
  std::string message = absl::StrCat("the cache ", file_, ": ", sqlite3_errmsg(handle_));
  switch (sqlite3_errcode(handle_)) {
    case SQLITE_CORRUPT:
    case SQLITE_NOTADB:
      return DataLoss(message);
    case SQLITE_FULL:
      return PassingFault(ResourceExhausted("cannot save to ", message));
    case SQLITE_READONLY:
      return FailedPrecondition("cannot save to ", message);
    case SQLITE_CANTOPEN:
    case SQLITE_IOERR:
      if (const int error = sqlite3_system_errno(handle_)) {
        absl::StrAppend(&message, " (", std::strerror(error), ")");
      }
      return PassingFault(Unavailable("cannot read or save to ", message));
    case SQLITE_BUSY:
      return PassingFault(Aborted(message));
    default:
      return Internal(message);
  }
}

absl::Status Connection::Script(const std::string& sql) {
  if (sqlite3_exec(handle_, sql.c_str(), nullptr, nullptr, nullptr) != SQLITE_OK) {
    return LastError();
  }
  return absl::OkStatus();
}

absl::Status Connection::Each(const std::string& sql, Parameters parameters,
                              absl::FunctionRef<void(Row&)> visit) {
  sqlite3_stmt*& statement = statements_[sql];
  if (!statement && sqlite3_prepare_v3(handle_, sql.c_str(), -1, SQLITE_PREPARE_PERSISTENT,
                                       &statement, nullptr) != SQLITE_OK) {
    return LastError();
  }
  const absl::Cleanup reset = [statement] { sqlite3_reset(statement); };
  int index = 0;
  for (const Parameter& parameter : parameters) std::visit(Binder{statement, ++index}, parameter);
  for (;;) {
    const int code = sqlite3_step(statement);
    if (code == SQLITE_DONE) return absl::OkStatus();
    if (code != SQLITE_ROW) return LastError();
    Row row(statement);
    visit(row);
  }
}

absl::StatusOr<int64_t> Connection::Change(const std::string& sql, Parameters parameters) {
  HONE_RETURN_IF_ERROR(Each(sql, parameters, [](Row&) {}));
  return sqlite3_changes64(handle_);
}

absl::StatusOr<std::optional<int64_t>> Connection::Int(const std::string& sql,
                                                       Parameters parameters) {
  std::optional<int64_t> value;
  HONE_RETURN_IF_ERROR(Each(sql, parameters, [&](Row& row) { value = row.Int(); }));
  return value;
}

absl::Status Connection::Transaction(Lock lock, absl::FunctionRef<absl::Status(Connection&)> body) {
  HONE_RETURN_IF_ERROR(Run(lock == Lock::kWrite ? "BEGIN IMMEDIATE" : "BEGIN"));
  // After some errors SQLite has rolled back already. The body may also throw std::bad_alloc.
  const absl::Cleanup undo = [this] {
    if (!sqlite3_get_autocommit(handle_))
      sqlite3_exec(handle_, "ROLLBACK", nullptr, nullptr, nullptr);
  };
  HONE_RETURN_IF_ERROR(body(*this));
  return Run("COMMIT");
}

}  // namespace hone::db
