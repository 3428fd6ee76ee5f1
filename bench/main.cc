// hone-bench: times hone beside its peers. docs/benchmarks.md is its manual.

#include <CLI/CLI.hpp>
#include <algorithm>
#include <fstream>
#include <iostream>
#include <sstream>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "base/status.h"
#include "bench/race.h"
#include "bench/report.h"
#include "db/store.h"
#include "kernels/backends/cpu/runtime/cpu_device.h"
#include "kernels/core/catalog.h"
#include "kernels/matmul/matmul.h"
#include "tuner/sweep/shard.h"
#include "tuner/tuner.h"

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
  bool tune = true;
  Budget budget;  // the tuned config is of one of its families, if any of them can run the problem
  bool each_family = false;
  std::vector<std::string> configs;  // each is used for the problems that its family can run
};

absl::StatusOr<std::vector<SweepRow>> ChooseRows(const Options& options) {
  std::ostringstream text;
  text << std::ifstream(options.file).rdbuf();
  HONE_ASSIGN_OR_RETURN(std::vector<SweepRow> rows, ReadSweep(text.str(), options.file));
  std::erase_if(rows, [&](const SweepRow& row) {
    const std::string words = absl::StrCat(Label(row.problem), " ", row.name);
    const auto matches = [&](const std::string& part) { return absl::StrContains(words, part); };
    const bool is_for_another_kind = !row.device.empty() && row.device != "auto" &&
                                     (row.device == "cpu") != (options.device == "cpu");
    return row.problem.empty() || is_for_another_kind ||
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
  const DeviceInfo& info = device.info();
  // Python's libraries cannot be held to an instruction set.
  std::vector<std::unique_ptr<Peer>> peers;
  if (options.isa.empty()) peers = MakePythonPeers(info);
  if (!info.is_gpu) std::ranges::move(MakeCpuPeers(info), std::back_inserter(peers));
#ifdef HONE_CLBLAST
  if (info.is_gpu) peers.push_back(MakeClBlastPeer(device));
#endif
  for (const std::string& name : options.peers) {
    const auto has_name = [&](const auto& peer) {
      return absl::EqualsIgnoreCase(peer->name(), name);
    };
    if (name != "none" && std::ranges::none_of(peers, has_name)) {
      return InvalidArgument("this build has no peer '", name, "' for ", info.id);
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

bool Contains(const std::vector<std::string>& names, const std::string& name) {
  return std::ranges::count(names, name) > 0;
}

absl::StatusOr<Config> Best(const Problem& problem, Tuner& tuner, db::Store& store,
                            const Budget& budget) {
  HONE_ASSIGN_OR_RETURN(const TuneResult result,
                        tuner.Tune(problem, store, {.budget = budget, .resume = true}));
  if (budget.families.empty()) return result.config;
  if (Contains(budget.families, result.best_searched.family())) return result.best_searched;
  return NotFound("no config of ", absl::StrJoin(budget.families, " or "), " passed");
}

// The tuned config, the untuned one, each family's best and the named ones, in that order.
absl::StatusOr<std::vector<Entrant>> Lineup(const Problem& problem, const DeviceInfo& device,
                                            Tuner& tuner, db::Store& store,
                                            const Options& options) {
  std::vector<std::string> usable;
  for (const Family* family : FamiliesFor(problem, device)) usable.emplace_back(family->name());
  Budget budget = options.budget;
  std::erase_if(budget.families, [&](const std::string& name) { return !Contains(usable, name); });

  // Families go first, since a finished search of them all would count as a search of each.
  std::vector<Entrant> entrants = {{kUntuned, DefaultConfig(problem, device)}};
  for (const std::string& family : options.each_family ? usable : std::vector<std::string>()) {
    Budget alone = budget;
    alone.families = {family};
    HONE_ASSIGN_OR_RETURN(Config config, Best(problem, tuner, store, alone));
    entrants.push_back({family, config});
  }
  if (options.tune) {
    HONE_ASSIGN_OR_RETURN(Config config, Best(problem, tuner, store, budget));
    entrants.insert(entrants.begin(), {kTuned, config});
  }
  for (const std::string& text : options.configs) {
    HONE_ASSIGN_OR_RETURN(const Config given, Config::Parse(text));
    const auto has_it = [&](const Operator& op) { return FindFamily(op, given.family()); };
    if (std::ranges::any_of(AllOperators(), has_it) && !Contains(usable, given.family())) continue;
    HONE_ASSIGN_OR_RETURN(Config config, ResolveConfig(text, problem, device));
    entrants.push_back({"forced", config});
  }
  return entrants;
}

absl::Status Run(Options options) {
  HONE_ASSIGN_OR_RETURN(options.budget.effort, ParseEffort(options.effort));
  HONE_RETURN_IF_ERROR(options.budget.Check());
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
    const DType dtype = row.problem.form<Matmul>() ? MatmulOf(row.problem).real
                        : row.problem.flops() > 0  ? row.problem.dtype()
                                                   : DType::kF32;
    if (!limits.contains(dtype)) {
      HONE_ASSIGN_OR_RETURN(limits[dtype], device->MeasureLimits(dtype));
    }
    HONE_ASSIGN_OR_RETURN(auto entrants,
                          Lineup(row.problem, device->info(), tuner, *store, options));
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
        results.peer_versions.emplace(peer->name(), peer->version());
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
  app.add_option("--trials", o.budget.trials, "Trials a problem, in place of the effort");
  app.add_option("--seconds", o.budget.seconds,
                 "Seconds of tuning a problem, in place of the effort");
  app.add_option("--family", o.budget.families, "Tune only this family")->allow_extra_args(false);
  app.add_flag("--each-family", o.each_family, "Also tune and time each family alone");
  app.add_option("--config", o.configs, "Also time this config")->allow_extra_args(false);
  app.add_flag("!--no-tune", o.tune, "Leave out the tuned config");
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
