// hone-bench: times hone beside its peers. docs/benchmarks.md is its manual.

#include <CLI/CLI.hpp>
#include <algorithm>
#include <fstream>
#include <iostream>
#include <sstream>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "base/status.h"
#include "bench/lineup.h"
#include "bench/report.h"
#include "kernels/backends/cpu/runtime/cpu_device.h"
#include "kernels/matmul/matmul.h"
#include "tuner/sweep/shard.h"

namespace hone::bench {
namespace {

struct Options {
  std::string file;
  std::string device = "cpu";
  std::string cache = "build/bench.db";
  std::string json;
  std::string isa;
  std::string effort = "normal";
  std::vector<std::string> only;
  std::vector<std::string> peers;
  std::pair<int64_t, int64_t> shard = {0, 1};
  int rounds = 15;
  LineupOptions lineup;
};

absl::StatusOr<std::vector<SweepRow>> ChooseRows(const Options& options) {
  std::ostringstream text;
  text << std::ifstream(options.file).rdbuf();
  HONE_ASSIGN_OR_RETURN(std::vector<SweepRow> rows, ReadSweep(text.str(), options.file));
  std::erase_if(rows, [&](const SweepRow& row) {
    const std::string words = absl::StrCat(Label(row.problem), " ", row.name);
    const auto matches = [&](const std::string& part) { return absl::StrContains(words, part); };
    return row.problem.empty() ||
           (!options.only.empty() && std::ranges::none_of(options.only, matches));
  });
  if (rows.empty()) return InvalidArgument("no row of ", options.file, " is left to time");
  return Shard(std::move(rows), options.shard.first, options.shard.second);
}

absl::StatusOr<std::unique_ptr<Device>> ChooseDevice(const Options& options,
                                                     const DeviceOptions& where) {
  HONE_ASSIGN_OR_RETURN(std::unique_ptr<Device> device, OpenDevice(options.device, where));
  if (options.isa.empty()) return device;
  DeviceInfo info = device->info();
  const auto best = std::ranges::find(info.isas, options.isa);
  if (best == info.isas.end()) {
    return InvalidArgument("--isa is ", options.isa, ", but ", info.id, " has [",
                           absl::StrJoin(info.isas, ", "), "]");
  }
  info.isas.erase(info.isas.begin(), best);
  info.isa = options.isa;
  return std::make_unique<cpu::CpuDevice>(info);
}

absl::StatusOr<std::vector<std::unique_ptr<Peer>>> ChoosePeers(const Options& options,
                                                               Device& device) {
  std::vector<std::unique_ptr<Peer>> peers;
  if (!device.info().is_gpu) peers = MakeCpuPeers(device.info());
#ifdef HONE_GPU_PEERS
  if (device.info().is_gpu) peers = MakeGpuPeers(device);
#endif
  for (const std::string& name : options.peers) {
    const auto has_name = [&](const auto& peer) {
      return absl::EqualsIgnoreCase(peer->name(), name);
    };
    if (name != "none" && std::ranges::none_of(peers, has_name)) {
      return InvalidArgument("this build has no peer '", name, "' for ", device.info().id);
    }
  }
  std::erase_if(peers, [&](const auto& peer) {
    const auto is_it = [&](const std::string& name) {
      return absl::EqualsIgnoreCase(peer->name(), name);
    };
    return !options.peers.empty() && std::ranges::none_of(options.peers, is_it);
  });
  return peers;
}

absl::Status Run(Options options) {
  HONE_ASSIGN_OR_RETURN(options.lineup.budget.effort, ParseEffort(options.effort));
  HONE_RETURN_IF_ERROR(options.lineup.budget.Check());
  HONE_ASSIGN_OR_RETURN(const std::vector<SweepRow> rows, ChooseRows(options));
  const DeviceOptions where = {.program_cache = options.cache + ".programs"};
  HONE_ASSIGN_OR_RETURN(const auto device, ChooseDevice(options, where));
  HONE_ASSIGN_OR_RETURN(const auto peers, ChoosePeers(options, *device));
  HONE_ASSIGN_OR_RETURN(const auto store, db::Store::Open(options.cache));
  Tuner tuner(device->info(), {.device = where});

  Results results = {.device = device->info()};
  std::map<DType, DeviceLimits> limits;
  std::map<absl::string_view, Entrant> plain;  // by operator
  for (const SweepRow& row : rows) {
    std::cerr << "[" << results.rows.size() + 1 << "/" << rows.size() << "] " << Label(row.problem)
              << "\n";
    const DType dtype = row.problem.form<Matmul>() ? row.problem.dtype() : DType::kF32;
    if (!limits.contains(dtype)) {
      HONE_ASSIGN_OR_RETURN(limits[dtype], device->MeasureLimits(dtype));
    }
    HONE_ASSIGN_OR_RETURN(auto entrants,
                          Lineup(row.problem, device->info(), tuner, *store, options.lineup));
    if (row.name == kPlain) {
      plain[row.problem.op().name] = {kPlain, entrants.front().config, &row.problem};
    } else if (plain.contains(row.problem.op().name)) {
      entrants.insert(entrants.begin() + 1, plain[row.problem.op().name]);
    }
    HONE_ASSIGN_OR_RETURN(auto timings,
                          Race(row.problem, *device, entrants, peers, options.rounds));
    results.rows.push_back({row.name, row.problem, limits[dtype], std::move(timings)});
    for (const auto& peer : peers) {
      if (results.rows.back().Find(peer->name())) {
        results.peer_versions[peer->name()] = peer->version();
      }
    }
  }
  std::cout << FormatTables(results);
  if (!options.json.empty() &&
      !(std::ofstream(options.json) << FormatJson(results) << std::flush)) {
    return Unavailable("cannot write ", options.json);
  }
  return absl::OkStatus();
}

}  // namespace
}  // namespace hone::bench

int main(int argc, char** argv) {
  hone::bench::Options o;
  hone::Budget& budget = o.lineup.budget;
  CLI::App app("Times hone, tuned and untuned, beside its peers, and verifies every result.",
               "hone-bench");
  app.add_option("file", o.file, "A sweep file")->required()->check(CLI::ExistingFile);
  app.add_option("--device", o.device, "A device id")->capture_default_str();
  app.add_option("--only", o.only, "Rows whose problem or name contains this")
      ->allow_extra_args(false);
  app.add_option("--shard", o.shard, "Part I of N, from 0")->delimiter('/')->type_name("I/N");
  app.add_option("--peer", o.peers, "Only this peer, or 'none'")->allow_extra_args(false);
  app.add_option("--isa", o.isa, "The best instruction set that hone and its peers may use");
  app.add_option("--rounds", o.rounds, "Turns for each median")
      ->check(CLI::PositiveNumber)
      ->capture_default_str();
  app.add_option("--json", o.json, "Also write the results to this file");
  app.add_option("--cache", o.cache, "Keeps trials and winners, so that a run resumes")
      ->capture_default_str();
  app.add_option("--effort", o.effort, "rapid, normal or exhaustive")->capture_default_str();
  app.add_option("--trials", budget.trials, "Trials a problem, in place of the effort");
  app.add_option("--seconds", budget.seconds,
                 "Seconds of tuning a problem, in place of the effort");
  app.add_option("--family", budget.families, "Tune only this family")->allow_extra_args(false);
  app.add_flag("--each-family", o.lineup.each_family, "Also tune and time each family alone");
  app.add_option("--config", o.lineup.configs, "Also time this config")->allow_extra_args(false);
  app.add_flag("!--no-tune", o.lineup.tune, "Leave out the tuned config");
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  const absl::Status status = hone::bench::Run(o);
  if (status.ok()) return 0;
  std::cerr << "hone-bench: " << status.message() << "\n";
  return absl::IsInvalidArgument(status) ? 2 : 1;
}
