#include <iostream>

#include "CLI/CLI.hpp"
#include "server/daemon.h"

int main(int argc, char** argv) {
  hone::server::DaemonOptions options;
  CLI::App app("Serves softmax and matmul over gRPC, and tunes them for this machine.", "honed");
  app.set_version_flag("--version", "honed " HONE_VERSION);
  app.get_formatter()->column_width(24);
  app.option_defaults()->take_last();
  app.add_option("--listen", options.listen,
                 "HOST:PORT or unix:PATH (default " + options.listen + ")")
      ->option_text("ADDRESS");
  app.add_option("--cache", options.cache,
                 "The cache file (default $HONE_CACHE, else ~/.cache/hone/cache.db)")
      ->envname("HONE_CACHE")
      ->option_text("FILE");
  app.add_flag("--read-only", options.read_only, "Serve from the cache; never tune or change it");
  app.add_flag("--insecure", options.insecure, "Allow an address that other machines can reach");
  app.add_option("--log-level", options.log_level, "debug, info (default), warn or error")
      ->check(CLI::IsMember({"debug", "info", "warn", "error"}))
      ->option_text("LEVEL");
  app.add_flag("--private", options.is_private)->group("");
  app.footer(
      "Example:\n"
      "  honed --listen unix:/tmp/hone.sock &\n"
      "  hone devices --server unix:/tmp/hone.sock");
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }

  const absl::Status status = hone::server::RunDaemon(options);
  if (status.ok()) return 0;
  std::cerr << "honed: " << status.message() << "\n";
  return absl::IsInvalidArgument(status) ? 2 : 1;
}
