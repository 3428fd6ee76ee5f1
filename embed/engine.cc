#include <dlfcn.h>

#include <array>
#include <csignal>
#include <cstdlib>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/match.h"
#include "base/status.h"
#include "embed/states.h"
#include "server/engine/options.h"

namespace hone::engine {
namespace {

namespace fs = std::filesystem;

fs::path InstalledWorker() {
  Dl_info library = {};
  dladdr(reinterpret_cast<void*>(&InstalledWorker), &library);
  std::error_code error;
  return fs::canonical(library.dli_fname, error).parent_path() / HONE_LIB_TO_BIN / "hone-worker";
}

// Found as the library loads: its name may be relative to a folder that the program later leaves.
const fs::path kInstalledWorker = InstalledWorker();

bool IsADrivers(const struct sigaction& action) {
  Dl_info owner;
  return dladdr(reinterpret_cast<void*>(action.sa_handler), &owner) != 0 &&
         (absl::StrContains(owner.dli_fname, "/libLLVM") ||
          absl::StrContains(owner.dli_fname, "/libpocl"));
}

// As PoCL starts it takes SIGFPE, and the LLVM inside it takes SIGINT, SIGTERM, SIGUSR1 and a dozen
// more. When the result ends, each signal that they took has the handler that it had before. What
// the host's own threads set meanwhile stays.
auto KeepSignalHandlers() {
  std::array<struct sigaction, SIGSYS + 1> before = {};
  for (int signal = 1; signal <= SIGSYS; ++signal) sigaction(signal, nullptr, &before[signal]);
  return absl::Cleanup([before] {
    for (int signal = 1; signal <= SIGSYS; ++signal) {
      struct sigaction now;
      if (sigaction(signal, nullptr, &now) == 0 && IsADrivers(now)) {
        sigaction(signal, &before[signal], nullptr);
      }
    }
  });
}

Served Public(const Choice& choice, double kernel_us) {
  return {choice.device, choice.config, Counterpart<Origin>(choice.origin), kernel_us};
}

absl::Status Refuse(const hone::Problem& problem, const absl::AlphaNum& what,
                    absl::string_view why) {
  return InvalidArgument(problem.op().name, ": ", what, " ", why);
}

absl::Status CheckAddress(const hone::Problem& problem, absl::string_view name, hone::DType dtype,
                          ConstMemory memory) {
  if (memory.bytes == 0) return absl::OkStatus();
  if (memory.data == nullptr) return Refuse(problem, name, "is a null pointer");
  if (reinterpret_cast<uintptr_t>(memory.data) % SizeOf(dtype) == 0) return absl::OkStatus();
  return Refuse(problem, name, absl::StrCat("is not aligned for ", NameOf(dtype)));
}

HostBytes BytesOf(auto memory) {
  return {static_cast<const std::byte*>(memory.data), memory.bytes};
}

}  // namespace

const char* NameOf(Origin origin) { return kOriginNames[static_cast<int>(origin)]; }

absl::StatusOr<Engine> Engine::Open(const Options& options) {
  EngineOptions inner = {.cache_file = options.cache,
                         .read_only = options.read_only,
                         .long_lived = options.background_tuning};
  inner.tuner.device.opencl = inner.tuner.device.cuda = !options.cpu_only;
  if (const char* named = std::getenv("HONE_CACHE"); named && inner.cache_file.empty()) {
    inner.cache_file = named;
  }
  UseUserFolder(inner);
  if (inner.cache_file.empty()) {
    return InvalidArgument("HOME is not set, so name a cache file in the options");
  }
  std::error_code error;
  if (!options.worker.empty()) {
    inner.tuner.worker_program = fs::absolute(options.worker, error);
  } else if (fs::exists(kInstalledWorker, error)) {
    inner.tuner.worker_program = kInstalledWorker;
  }
  const auto handlers = KeepSignalHandlers();
  HONE_ASSIGN_OR_RETURN(std::shared_ptr<hone::Engine> engine, hone::Engine::Open(std::move(inner)));
  const TuneMode on_miss = options.background_tuning ? TuneMode::kBackground : TuneMode::kNever;
  return Engine(std::make_shared<State>(State{std::move(engine), on_miss}));
}

std::vector<Device> Engine::devices() const {
  std::vector<Device> devices;
  for (const DeviceInfo& info : state_->engine->devices(/*probed=*/false)) {
    devices.push_back({info.id, info.name, info.driver, info.is_gpu});
  }
  return devices;
}

absl::StatusOr<ChainRequest> Engine::State::RequestFor(const Problem& stated,
                                                       const std::vector<Operand>& inputs,
                                                       const RunOptions& options) const {
  const hone::Problem& problem = stated.state_->problem;
  if (inputs.size() != problem.inputs().size()) {
    return Refuse(problem, "this problem",
                  absl::StrCat("has ", problem.inputs().size(), " inputs, and ", inputs.size(),
                               " were given"));
  }
  ChainRequest request = {.device = options.device,
                          .tune = options.tune_now ? TuneMode::kNow : on_miss};
  Step& step = request.steps.emplace_back(Step{problem, options.config});
  for (size_t i = 0; i < inputs.size(); ++i) {
    const TensorSpec& wanted = problem.inputs()[i];
    if (!inputs[i].tensor_) {
      const ConstMemory memory = inputs[i].memory_;
      HONE_RETURN_IF_ERROR(CheckAddress(problem, wanted.name, wanted.dtype, memory));
      step.inputs.emplace_back(BytesOf(memory));
      continue;
    }
    const Tensor::State& tensor = *inputs[i].tensor_->state_;
    if (tensor.engine != engine) return Refuse(problem, wanted.name, "belongs to another engine");
    if (tensor.shape != wanted.shape) {
      return Refuse(problem, wanted.name,
                    absl::StrCat("must be ", FormatShape(wanted.shape), ", but the tensor is ",
                                 FormatShape(tensor.shape)));
    }
    step.inputs.emplace_back(tensor.data);
  }
  return request;
}

absl::StatusOr<Served> Engine::Run(const Problem& stated, const std::vector<Operand>& inputs,
                                   Memory output, const RunOptions& options) const {
  const hone::Problem& problem = stated.state_->problem;
  HONE_ASSIGN_OR_RETURN(ChainRequest request, state_->RequestFor(stated, inputs, options));
  HONE_RETURN_IF_ERROR(CheckByteCount("the result", problem.outputs()[0], output.bytes));
  HONE_RETURN_IF_ERROR(
      CheckAddress(problem, "the output", problem.outputs()[0].dtype, {output.data, output.bytes}));
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (Overlap(BytesOf(inputs[i].memory_), BytesOf(output))) {
      return Refuse(problem, problem.inputs()[i].name, "overlaps the output");
    }
  }
  request.output = [&](int64_t) { return static_cast<std::byte*>(output.data); };
  HONE_ASSIGN_OR_RETURN(const ChainResult result, state_->engine->ExecuteChain(request));
  return Public(result.steps[0].choice, result.steps[0].kernel_us);
}

absl::StatusOr<Kept> Engine::RunAndKeep(const Problem& problem, const std::vector<Operand>& inputs,
                                        const RunOptions& options) const {
  HONE_ASSIGN_OR_RETURN(const ChainRequest request, state_->RequestFor(problem, inputs, options));
  HONE_ASSIGN_OR_RETURN(const ChainResult result, state_->engine->ExecuteChain(request));
  return Kept{state_->Wrap(result.kept[0]),
              Public(result.steps[0].choice, result.steps[0].kernel_us)};
}

absl::StatusOr<Served> Engine::Explain(const Problem& problem, const RunOptions& options) const {
  HONE_ASSIGN_OR_RETURN(
      const Choice choice,
      state_->engine->Explain(problem.state_->problem, {options.device, options.config}));
  return Public(choice, 0);
}

absl::StatusOr<Tuned> Engine::Tune(const Problem& problem, const TuneOptions& options) const {
  const hone::TuneOptions inner = {.budget = {.effort = Counterpart<hone::Effort>(options.effort),
                                              .trials = options.trials,
                                              .seconds = options.seconds,
                                              .families = options.families,
                                              .seed = options.seed,
                                              .force = options.force},
                                   .resume = options.resume,
                                   .cancelled = options.cancelled};
  HONE_ASSIGN_OR_RETURN(const hone::Tuned tuned,
                        state_->engine->Tune(problem.state_->problem, options.device, inner));
  const TuneResult& result = tuned.result;
  return Tuned{tuned.device,     result.config.ToString(),
               result.kernel_us, result.default_us,
               result.trials,    result.noisy};
}

}  // namespace hone::engine
