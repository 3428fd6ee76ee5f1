// What the user typed, checked for its form alone.

#ifndef HONE_CLIENT_CLI_ARGUMENTS_H_
#define HONE_CLIENT_CLI_ARGUMENTS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "absl/status/status.h"

namespace hone::cli {

struct Session;
using Command = absl::Status (*)(const Session&);
using Sizes = std::vector<int64_t>;

// Every field is the option of that name. Strings are valid UTF-8, and paths are any bytes.
struct Arguments {
  struct Path {
    std::string name;
  };
  struct Shard {
    int64_t index = 0;
    int64_t count = 1;
  };

  Command command = nullptr;
  std::string name;                // such as "hone cache show"
  bool stores = false;             // the command is one that may begin a cache
  std::vector<std::string> words;  // all that is none of the options below

  // Every command's.
  bool json = false;
  std::string server;
  std::optional<Path> cache, tls_ca, tls_cert, tls_key, token_file;
  std::optional<double> timeout;

  // A filter's. A problem's `device` is here too, but its other options stay among the words.
  std::string device, dtype, op;
  std::optional<Sizes> shape;
  std::optional<int64_t> batch;

  // A budget's.
  std::optional<int64_t> trials;
  std::optional<double> seconds;
  std::string effort, search;
  std::vector<std::string> families;
  uint64_t seed = 0;
  bool force = false;

  // Those of a few commands.
  std::optional<Path> output, emit;
  std::string config, tune, page, format, entry;
  std::optional<int64_t> sample, limit;
  std::optional<double> older_than;
  Shard shard;
  bool check = false, detach = false, nearest = false, dry_run = false, all = false, clear = false;
  bool stale = false, other_devices = false, unfinished = false;
};

// The arguments; or the exit code, once help, the version or a usage error has been printed.
std::variant<Arguments, int> ParseArguments(int argc, const char* const* argv);

}  // namespace hone::cli

#endif  // HONE_CLIENT_CLI_ARGUMENTS_H_
