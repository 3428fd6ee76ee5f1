#include "client/cli/session.h"

#include <cstdlib>
#include <iostream>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "base/status.h"
#include "client/cli/json.h"

namespace hone::cli {
namespace {

struct RemoteOption {
  const char* name;
  std::optional<Arguments::Path> Arguments::*given;
  std::filesystem::path client::ClientOptions::*field;
};
constexpr RemoteOption kRemoteOptions[] = {
    {"--tls-ca", &Arguments::tls_ca, &client::ClientOptions::tls_ca},
    {"--tls-cert", &Arguments::tls_cert, &client::ClientOptions::tls_cert},
    {"--tls-key", &Arguments::tls_key, &client::ClientOptions::tls_key},
    {"--token-file", &Arguments::token_file, &client::ClientOptions::token_file}};

}  // namespace

absl::StatusOr<Session> Session::Open(const Arguments& arguments) {
  if (!arguments.server.empty() && arguments.cache) {
    return InvalidArgument("give --server or --cache, not both: a server has its own cache");
  }
  client::ClientOptions options;
  if (arguments.timeout) options.timeout = absl::Seconds(*arguments.timeout);

  absl::string_view server = arguments.server;
  if (server.empty() && !arguments.cache) {
    server = absl::NullSafeStringView(std::getenv("HONE_SERVER"));
  }
  for (const auto& [name, given, field] : kRemoteOptions) {
    if (!(arguments.*given)) continue;
    if (server.empty()) return InvalidArgument(name, " needs --server");
    options.*field = (arguments.*given)->name;
  }
  if (!server.empty()) {
    HONE_ASSIGN_OR_RETURN(client::Client client, client::Client::Connect(server, options));
    return Session{arguments, std::move(client)};
  }

  // A mistyped name must not leave a new cache behind, unless the command has something to store.
  const bool stores =
      (arguments.stores && !arguments.check && !arguments.dry_run) || !arguments.cache;
  const client::PrivateDaemonOptions daemon{DaemonProgram(),
                                            arguments.cache ? arguments.cache->name : "", stores};
  HONE_ASSIGN_OR_RETURN(client::Client client, client::Client::StartPrivate(daemon, options));
  return Session{arguments, std::move(client), true};
}

void Session::Print(const google::protobuf::Message& message, absl::string_view text) const {
  std::cout << Printable(arguments.json ? ToJson(message) + "\n" : text);
}

std::string Session::Suggest(absl::string_view words) const {
  std::string command = absl::StrCat("hone ", words);
  if (!arguments.server.empty()) absl::StrAppend(&command, " --server ", arguments.server);
  if (arguments.cache) absl::StrAppend(&command, " --cache ", arguments.cache->name);
  for (const auto& [name, given, field] : kRemoteOptions) {
    if (arguments.*given) absl::StrAppend(&command, " ", name, " ", (arguments.*given)->name);
  }
  return command;
}

std::filesystem::path DaemonProgram() {
  std::error_code error;
  return std::filesystem::read_symlink("/proc/self/exe", error).replace_filename("honed");
}

std::string WordOf(const google::protobuf::EnumDescriptor& type, int value) {
  const google::protobuf::EnumValueDescriptor* known = type.FindValueByNumber(value);
  if (known == nullptr) return absl::StrCat(value);
  const absl::string_view prefix = absl::StripSuffix(type.value(0)->name(), "UNSPECIFIED");
  return absl::AsciiStrToLower(absl::StripPrefix(known->name(), prefix));
}

absl::StatusOr<int> ValueOf(const google::protobuf::EnumDescriptor& type, absl::string_view option,
                            absl::string_view word) {
  if (word.empty()) return 0;
  std::vector<std::string> choices;
  for (int i = 1; i < type.value_count(); ++i) {
    choices.push_back(WordOf(type, type.value(i)->number()));
    if (absl::EqualsIgnoreCase(word, choices.back())) return type.value(i)->number();
  }
  return InvalidArgument(option, ": '", word, "' is not one of ", absl::StrJoin(choices, ", "));
}

}  // namespace hone::cli
