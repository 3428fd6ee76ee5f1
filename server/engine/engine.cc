#include "server/engine/engine.h"

#include <random>

#include "base/status.h"
#include "kernels/core/catalog.h"
#include "server/engine/cache/miss_log.h"
#include "server/engine/context.h"
#include "server/engine/jobs/scheduler.h"
#include "server/engine/serving/chooser.h"
#include "server/engine/serving/config_checker.h"
#include "server/engine/serving/racer.h"
#include "server/engine/serving/runner.h"

namespace hone {
namespace {

// What the request names, unless resident operands settle it.
absl::StatusOr<std::string> DeviceOfChain(const ChainRequest& request,
                                          const ManagedDevices& devices) {
  std::string device = request.device;
  const char* reason = "the call asks for ";
  for (size_t index = 0; index < request.steps.size(); ++index) {
    const Step& step = request.steps[index];
    for (size_t i = 0; i < step.inputs.size(); ++i) {
      const auto* tensor = std::get_if<std::shared_ptr<const ResidentTensor>>(&step.inputs[i]);
      if (tensor == nullptr) continue;
      const std::string& home = (*tensor)->device();
      if (IsAuto(device)) {
        reason = "an earlier operand is resident on ";
      } else if (device != home) {
        HONE_ASSIGN_OR_RETURN(const ManagedDevice* asked, devices.Find(device));
        const ManagedDevice* holder = *devices.Find(home);
        if (device != "gpu" || !holder->info().is_gpu) {
          return InStep(
              InvalidArgument(step.problem.op().name, ": ", step.problem.inputs()[i].name,
                              " is resident on ", home, ", but ", reason, asked->info().id),
              index, request.steps.size());
        }
      }
      device = home;
    }
  }
  return device;
}

absl::string_view FirstOf(const std::vector<std::string>& families) {
  return families.empty() ? absl::string_view() : families[0];
}

}  // namespace

// Each part uses only those above it.
struct Engine::Parts {
  // The decision that would serve, if the problem is small enough for `use`.
  absl::StatusOr<std::shared_ptr<const Decision>> Propose(const Problem& problem,
                                                          const Request& request,
                                                          EngineContext::Use use) {
    HONE_ASSIGN_OR_RETURN(auto decision, chooser.Propose(problem, request));
    HONE_RETURN_IF_ERROR(context.CheckSize(problem, *decision->managed, use));
    return decision;
  }

  // Makes a proposal fit to run: checks it, records a miss and, if asked to, tunes.
  absl::Status Settle(Engine& engine, const Problem& problem, const Request& request,
                      std::shared_ptr<const Decision>& decision, Served& served) {
    if (!decision->checked) {
      HONE_ASSIGN_OR_RETURN(decision, chooser.Decide(problem, request));
    }
    if (decision->challenger) racer.Add(problem, decision);
    if (decision->is_miss() && !problem.empty()) {
      served.tuning_queued =
          misses.Add(problem, *decision->managed, request.tune == TuneMode::kBackground);
      if (request.tune == TuneMode::kNow) {
        HONE_RETURN_IF_ERROR(
            engine.Tune(problem, request.device, {.resume = true, .cancelled = request.cancelled})
                .status());
        HONE_ASSIGN_OR_RETURN(decision, chooser.Decide(problem, request));
      }
    }
    served.choice = decision->choice;
    return absl::OkStatus();
  }

  EngineContext context;
  Memory memory{context};
  WorkerPool workers{context};
  ConfigChecker checker{context, workers};
  Chooser chooser{context, checker};
  Racer racer{context, checker};
  Runner runner{context, memory, checker, workers};
  Scheduler scheduler{context};
  MissLog misses{context, scheduler};
  Jobs jobs{context, scheduler, misses, checker};
  Cache cache{context, checker, chooser, misses};
};

Engine::Engine(std::unique_ptr<Parts> parts) : parts_(std::move(parts)) {}
Engine::~Engine() { Shutdown(); }

absl::StatusOr<std::unique_ptr<Engine>> Engine::Open(EngineOptions options) {
  HONE_ASSIGN_OR_RETURN(
      auto store, db::Store::Open(options.cache_file, options.read_only ? db::Access::kReadOnly
                                                                        : db::Access::kReadWrite));
  HONE_ASSIGN_OR_RETURN(ManagedDevices devices, ManagedDevices::Discover(options.tuner));
  std::unique_ptr<Parts> parts(
      new Parts{.context = {std::move(options), std::move(store), std::move(devices)}});
  return std::unique_ptr<Engine>(new Engine(std::move(parts)));
}

void Engine::Shutdown() {
  parts_->context.stopping = true;
  parts_->scheduler.Join();
  parts_->misses.Flush();
}

std::vector<DeviceInfo> Engine::devices(bool probed) const {
  std::vector<DeviceInfo> devices;
  for (const auto& managed : parts_->context.devices.all())
    devices.push_back(probed ? managed->info() : managed->unprobed());
  return devices;
}

const std::vector<std::string>& Engine::device_notes() const {
  return parts_->context.devices.notes();
}

std::vector<std::string> Engine::DevicesDown() const { return parts_->context.devices.Down(); }

Jobs& Engine::jobs() { return parts_->jobs; }
Cache& Engine::cache() { return parts_->cache; }
Memory& Engine::memory() { return parts_->memory; }

absl::StatusOr<Choice> Engine::Explain(const Problem& problem, const Request& request) {
  parts_->chooser.Refresh();
  HONE_ASSIGN_OR_RETURN(const auto decision,
                        parts_->Propose(problem, request, EngineContext::Use::kServe));
  return decision->choice;
}

absl::StatusOr<Served> Engine::Execute(const Problem& problem, const Request& request,
                                       HostInputs inputs, HostOutput output) {
  HONE_ASSIGN_OR_RETURN(ChainResult result,
                        ExecuteChain({{{problem, request.config, {inputs.begin(), inputs.end()}}},
                                      request.device,
                                      request.tune,
                                      request.cancelled,
                                      output}));
  return std::move(result.steps[0]);
}

absl::StatusOr<ChainResult> Engine::ExecuteChain(const ChainRequest& request) {
  const size_t count = request.steps.size();
  if (count == 0) return InvalidArgument("a chain needs at least one step");
  for (size_t i = 0; i < count; ++i) {
    HONE_RETURN_IF_ERROR(InStep(CheckSources(request.steps, i), i, count));
  }
  Request each = {.tune = request.tune, .cancelled = request.cancelled};
  HONE_ASSIGN_OR_RETURN(each.device, DeviceOfChain(request, parts_->context.devices));

  std::vector<std::shared_ptr<const Decision>> decisions;
  for (const Step& step : request.steps) {
    each.config = step.config;
    auto proposal = parts_->Propose(step.problem, each, EngineContext::Use::kServe);
    HONE_RETURN_IF_ERROR(InStep(proposal.status(), decisions.size(), count));
    // If every config fails its check there, "auto" means another device.
    if (IsAuto(each.device) && !(*proposal)->checked) {
      proposal = parts_->chooser.Decide(step.problem, each);
      HONE_RETURN_IF_ERROR(InStep(proposal.status(), decisions.size(), count));
    }
    each.device = decisions.emplace_back(*std::move(proposal))->choice.device;
  }
  ChainResult result = {.steps = std::vector<Served>(count)};
  for (size_t i = 0; i < count; ++i) {
    const Step& step = request.steps[i];
    each.config = step.config;
    HONE_RETURN_IF_ERROR(
        InStep(parts_->Settle(*this, step.problem, each, decisions[i], result.steps[i]), i, count));
  }
  HONE_RETURN_IF_ERROR(parts_->runner.Run(request, decisions, result));
  if (const auto& on_served = parts_->context.options.on_served) {
    for (const Served& served : result.steps) on_served(served);
  }
  return result;
}

absl::StatusOr<Bound> Engine::Bind(const Problem& problem, const Request& request) {
  if (problem.user()) return InvalidArgument("a user's kernel never runs on the caller's memory");
  HONE_ASSIGN_OR_RETURN(auto decision,
                        parts_->Propose(problem, request, EngineContext::Use::kServe));
  Served served;
  HONE_RETURN_IF_ERROR(parts_->Settle(*this, problem, request, decision, served));
  HONE_ASSIGN_OR_RETURN(auto plan, parts_->runner.PlanToEnqueue(problem, *decision));
  return Bound{served.choice, std::move(plan)};
}

absl::Status Engine::RecordMiss(const Problem& problem, absl::string_view device) {
  HONE_ASSIGN_OR_RETURN(const ManagedDevice* managed, parts_->context.devices.Find(device));
  parts_->misses.Add(problem, *managed, /*tune=*/false);
  return absl::OkStatus();
}

absl::StatusOr<Served> Engine::Bench(const Problem& problem, const Request& request) {
  parts_->chooser.Refresh();
  HONE_ASSIGN_OR_RETURN(auto decision,
                        parts_->Propose(problem, request, EngineContext::Use::kMeasure));
  if (decision->challenger) {
    parts_->checker.Race(problem, *decision->managed, *decision->challenger, request.cancelled)
        .IgnoreError();
    HONE_ASSIGN_OR_RETURN(decision, parts_->chooser.Propose(problem, request));
  }
  // Timing verifies too. Only a config that could give way to another needs checking first.
  if (!decision->checked && request.config.empty()) {
    HONE_ASSIGN_OR_RETURN(decision, parts_->chooser.Decide(problem, request));
  }
  HONE_ASSIGN_OR_RETURN(
      const double kernel_us,
      parts_->checker.Time(problem, *decision->managed, decision->config, request.cancelled));
  return Served{decision->choice, kernel_us};
}

absl::StatusOr<ConfigList> Engine::Configs(const Problem& problem, absl::string_view device,
                                           const ConfigQuery& query) {
  if (query.sample < 0) return InvalidArgument("--sample is ", query.sample, ", which is negative");
  HONE_ASSIGN_OR_RETURN(const ManagedDevice* managed,
                        parts_->chooser.PickDevice(problem, device, FirstOf(query.families)));
  HONE_RETURN_IF_ERROR(parts_->context.CheckSize(problem, *managed, EngineContext::Use::kServe));
  HONE_ASSIGN_OR_RETURN(const auto families,
                        ChosenFamilies(query.families, problem, managed->info()));

  ConfigList list = {.device = managed->info().id};
  std::mt19937_64 random(query.seed);
  for (const Family* family : families) {
    const Space space = family->SpaceFor(problem, managed->info());
    const int64_t room = query.limit - std::ssize(list.configs);
    list.total += space.Count(&list.is_estimate);
    if (room <= 0) continue;
    if (query.sample > 0) {
      for (const Config& config : space.Sample(std::min(query.sample, room), random)) {
        list.configs.push_back(config.ToString());
      }
      continue;
    }
    space.ForEach([&](const Config& config) {
      list.configs.push_back(config.ToString());
      return std::ssize(list.configs) < query.limit;
    });
  }
  return list;
}

absl::StatusOr<std::string> Engine::SendKernel(const KernelFiles& files,
                                               std::vector<custom::Bundle::Piece> data) {
  if (files.contents.empty() || parts_->context.options.accepts_source)
    return custom::KeepSent(files, std::move(data));
  return absl::PermissionDeniedError(
      "this server takes no source, and runs only the kernels of its --kernels folder, by name. "
      "Start it with --accept-kernel-source to let callers run any code on it");
}

absl::StatusOr<Tuned> Engine::Tune(const Problem& problem, absl::string_view device,
                                   TuneOptions options) {
  EngineContext& context = parts_->context;
  HONE_RETURN_IF_ERROR(context.CheckWritable());
  HONE_ASSIGN_OR_RETURN(
      const ManagedDevice* managed,
      parts_->chooser.PickDevice(problem, device, FirstOf(options.budget.families)));
  HONE_RETURN_IF_ERROR(context.CheckSize(problem, *managed, EngineContext::Use::kMeasure));
  const Cancelled by_caller = std::move(options.cancelled);
  options.cancelled = [&] { return !context.Interruption(by_caller).ok(); };

  const auto urgency = parts_->scheduler.Urgent();
  absl::StatusOr<TuneResult> result =
      context.NewTuner(*managed)->Tune(problem, *context.store, options);
  // The engine's end is no cancellation that the caller asked for.
  if (absl::IsCancelled(result.status())) HONE_RETURN_IF_ERROR(context.Interruption({}));
  HONE_RETURN_IF_ERROR(result.status());
  parts_->chooser.Refresh();

  HONE_ASSIGN_OR_RETURN(const auto entries, context.EntriesOf(problem, *managed));
  return Tuned{managed->info().id, managed->KeyOf(problem).Id(), *std::move(result),
               !entries.empty() && entries[0].pin ? entries[0].pin->config : ""};
}

}  // namespace hone
