// What a command works with, and how it talks to its user.

#ifndef HONE_CLIENT_CLI_SESSION_H_
#define HONE_CLIENT_CLI_SESSION_H_

#include <iostream>
#include <string>

#include "absl/strings/string_view.h"
#include "base/status.h"
#include "base/utf8.h"
#include "client/cli/arguments.h"
#include "client/client.h"

namespace hone::cli {

struct Session {
  // Connects to --server or $HONE_SERVER. With neither, or with --cache, starts a private daemon.
  static absl::StatusOr<Session> Open(const Arguments& arguments);

  // Prints the result: the message under --json, and otherwise the text.
  void Print(const google::protobuf::Message& message, absl::string_view text) const;

  // The command with the options that make it reach the same daemon or cache, for a hint.
  std::string Suggest(absl::string_view words) const;

  const Arguments& arguments;
  client::Client client;
  bool is_private = false;
};

// The honed beside this program.
std::filesystem::path DaemonProgram();

// A line on standard error.
void Note(const auto&... parts) { std::cerr << Printable(absl::StrCat("hone: ", parts..., "\n")); }

// An enum's values are typed and shown without their prefix: JOB_STATE_DONE is "done".
std::string WordOf(const google::protobuf::EnumDescriptor& type, int value);
template <typename Enum>
std::string WordOf(Enum value) {
  return WordOf(*google::protobuf::GetEnumDescriptor<Enum>(), value);
}

// An empty word is the unspecified value. The error names `option` and lists the choices.
absl::StatusOr<int> ValueOf(const google::protobuf::EnumDescriptor& type, absl::string_view option,
                            absl::string_view word);
template <typename Enum>
absl::StatusOr<Enum> ValueOf(absl::string_view option, absl::string_view word) {
  HONE_ASSIGN_OR_RETURN(const int value,
                        ValueOf(*google::protobuf::GetEnumDescriptor<Enum>(), option, word));
  return static_cast<Enum>(value);
}

}  // namespace hone::cli

#endif  // HONE_CLIENT_CLI_SESSION_H_
