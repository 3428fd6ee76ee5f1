#include <cerrno>
#include <clocale>
#include <cstring>
#include <iostream>
#include <new>

#include "base/status.h"
#include "client/cli/arguments.h"
#include "client/cli/interrupts.h"
#include "client/cli/session.h"

namespace hone::cli {
namespace {

absl::Status RunCommand(const Arguments& arguments) try {
  HONE_ASSIGN_OR_RETURN(const Session session, Session::Open(arguments));
  HONE_RETURN_IF_ERROR(arguments.command(session));
  if (std::cout.flush()) return absl::OkStatus();
  return Internal("cannot write the result: ", std::strerror(errno));
} catch (const std::bad_alloc&) {
  return Internal("out of memory");
}

// 2 where the user must change what they asked for.
int ExitCode(const absl::Status& status) {
  if (status.ok()) return 0;
  const bool bad_input =
      absl::IsInvalidArgument(status) || absl::IsNotFound(status) || absl::IsOutOfRange(status);
  return bad_input ? 2 : 1;
}

}  // namespace
}  // namespace hone::cli

int main(int argc, char** argv) {
  std::setlocale(LC_CTYPE, "C.UTF-8");  // for the widths of table cells
  const auto parsed = hone::cli::ParseArguments(argc, argv);
  if (const int* exit_code = std::get_if<int>(&parsed)) return *exit_code;

  hone::cli::WatchForInterrupts();
  const absl::Status status = hone::cli::RunCommand(std::get<hone::cli::Arguments>(parsed));
  if (!status.ok()) hone::cli::Note(status.message());
  return hone::cli::ExitCode(status);
}
