// How a client reaches its daemon.

#ifndef HONE_CLIENT_OPTIONS_H_
#define HONE_CLIENT_OPTIONS_H_

#include <filesystem>
#include <string>

#include "absl/time/time.h"

namespace hone::client {

struct ClientOptions {
  // For each call. Past it the call is DEADLINE_EXCEEDED, and the daemon stops its work.
  absl::Duration timeout = absl::InfiniteDuration();

  // PEM files. Either of the first two turns TLS on.
  std::filesystem::path tls_ca;    // signed the daemon's certificate; empty for the system's roots
  std::filesystem::path tls_cert;  // this client's, for a daemon that asks for one
  std::filesystem::path tls_key;

  // A bearer token, or a file that holds one. It is sent to another machine only over TLS.
  std::string token;
  std::filesystem::path token_file;
};

struct PrivateDaemonOptions {
  std::filesystem::path program = "honed";  // a bare name is looked up in PATH
  std::filesystem::path cache;              // empty for honed's default
  bool create_cache = true;                 // if not, a missing one is served as if it were empty
};

}  // namespace hone::client

#endif  // HONE_CLIENT_OPTIONS_H_
