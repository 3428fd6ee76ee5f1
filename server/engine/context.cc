#include "server/engine/context.h"

#include "base/status.h"
#include "kernels/core/catalog.h"
#include "tuner/cache_keys.h"

namespace hone {

absl::Status EngineContext::Interruption(const Cancelled& cancelled) const {
  return stopping ? Unavailable("hone is shutting down") : Cancellation(cancelled);
}

absl::Status EngineContext::CheckWritable() const {
  if (!options.read_only) return absl::OkStatus();
  return FailedPrecondition(
      "the cache is read-only: it serves, but nothing can be tuned or changed");
}

absl::StatusOr<std::vector<db::Entry>> EngineContext::EntriesOf(
    const Problem& problem, const ManagedDevice& managed) const {
  std::vector<db::Entry> entries;
  for (const std::string& model : managed.models) {
    HONE_ASSIGN_OR_RETURN(auto entry,
                          store->Find({model, problem.key().kind, problem.key().sizes}));
    if (entry) entries.push_back(*std::move(entry));
  }
  std::ranges::stable_sort(entries, {}, [](const db::Entry& entry) {
    return std::pair(!entry.pin, entry.verdicts.empty());
  });
  return entries;
}

std::unique_ptr<Tuner> EngineContext::NewTuner(const ManagedDevice& managed,
                                               bool background) const {
  TunerOptions how = options.tuner;
  how.background = background;
  how.vacate = [&managed] { managed.device->Vacate(); };
  how.baseline_of = [this, &managed](const Problem& problem) -> std::optional<Config> {
    const auto entry = store->Find(managed.KeyOf(problem)).value_or(std::nullopt);
    const db::IsCurrent is_current = CurrentAnywhere(problem);
    const db::Verdict* verdict = entry ? entry->Winner(is_current) : nullptr;
    if (!verdict || !is_current(verdict->config, verdict->stamp)) return std::nullopt;
    const auto config =
        ResolveConfig(verdict->default_us > 0 ? verdict->default_config : verdict->config, problem,
                      managed.info());
    return config.ok() ? std::optional(*config) : std::nullopt;
  };
  return std::make_unique<Tuner>(managed.info(), std::move(how));
}

absl::Status EngineContext::CheckTensor(absl::string_view name, const TensorSpec& tensor,
                                        const ManagedDevice& managed) const {
  const EngineLimits& limits = options.limits;
  if (std::ssize(tensor.shape) > limits.rank) {
    return InvalidArgument(name, " has rank ", tensor.shape.size(), ", and the limit on rank is ",
                           limits.rank, " (--max-rank)");
  }
  const DeviceInfo& device = managed.info();
  const int64_t bytes = tensor.bytes();
  if (bytes > limits.tensor_bytes) {
    return ResourceExhausted(name, " takes ", bytes, " bytes, and the limit on tensor bytes is ",
                             limits.tensor_bytes, " (--max-tensor-bytes)");
  }
  if (bytes <= device.max_buffer_bytes) return absl::OkStatus();
  return ResourceExhausted(name, " takes ", bytes, " bytes, and the largest buffer of ", device.id,
                           " is ", device.max_buffer_bytes);
}

absl::Status EngineContext::CheckSize(const Problem& problem, const ManagedDevice& managed,
                                      Use use) const {
  const DeviceInfo& device = managed.info();
  const auto* const named = problem.user() ? &problem.user()->arrays : &problem.inputs();
  for (const auto* tensors : {named, &problem.outputs()}) {
    for (const TensorSpec& tensor : *tensors) {
      const absl::string_view name =
          tensors == named ? tensor.name : absl::string_view("the result");
      const absl::Status fits = CheckTensor(name, tensor, managed);
      if (!fits.ok()) return {fits.code(), absl::StrCat(problem.op().name, ": ", fits.message())};
    }
  }

  const int64_t needed = problem.bytes_moved() * (use == Use::kMeasure ? 2 : 1);
  if (needed <= device.memory_bytes) return absl::OkStatus();
  return ResourceExhausted(
      problem.op().name, ": ", use == Use::kMeasure ? "checking and timing it" : "running it",
      " takes ", needed, " bytes, and the memory of ", device.id, " is ", device.memory_bytes);
}

}  // namespace hone
