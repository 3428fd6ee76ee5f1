#include "server/handlers/conversions.h"

#include "base/status.h"
#include "google/protobuf/util/time_util.h"
#include "server/handlers/problem_messages.h"

namespace hone::server {
namespace {

// These enums list the same things in the same order on both sides. The protocol's start at 1,
// since 0 means unspecified.
template <typename Wire, typename Native>
constexpr Wire WireEnum(Native value) {
  return static_cast<Wire>(static_cast<int>(value) + 1);
}
static_assert(WireEnum<v1::DType>(DType::kF64) == v1::DType_MAX);
static_assert(WireEnum<v1::TuneMode>(TuneMode::kNow) == v1::TuneMode_MAX);
static_assert(WireEnum<v1::Effort>(Effort::kExhaustive) == v1::Effort_MAX);
static_assert(WireEnum<v1::ExportFormat>(ExportFormat::kT4) == v1::ExportFormat_MAX);
static_assert(WireEnum<v1::JobKind>(db::JobKind::kBackground) == v1::JobKind_MAX);
static_assert(WireEnum<v1::JobState>(db::JobState::kCancelled) == v1::JobState_MAX);
static_assert(WireEnum<v1::TaskState>(db::TaskState::kFailed) == v1::TaskState_MAX);
static_assert(WireEnum<v1::TrialPurpose>(db::Purpose::kCheck) == v1::TrialPurpose_MAX);
static_assert(WireEnum<v1::TrialOutcome>(db::Outcome::kWrong) == v1::TrialOutcome_MAX);

template <typename Native, typename Wire>
absl::StatusOr<Native> NativeEnum(Wire value, std::optional<Native> unspecified = std::nullopt) {
  const google::protobuf::EnumDescriptor& type = *google::protobuf::GetEnumDescriptor<Wire>();
  if (value == 0 && unspecified) return *unspecified;
  if (value == 0) return InvalidArgument("no ", type.name(), " is given");
  if (type.FindValueByNumber(value) == nullptr) {
    return InvalidArgument("unknown ", type.name(), " ", value);
  }
  return static_cast<Native>(value - 1);
}

google::protobuf::Timestamp Timestamp(absl::Time time) {
  return google::protobuf::util::TimeUtil::MillisecondsToTimestamp(absl::ToUnixMillis(time));
}

}  // namespace

absl::StatusOr<DType> FromProto(v1::DType dtype) { return NativeEnum<DType>(dtype); }

absl::StatusOr<TuneMode> FromProto(v1::TuneMode mode) {
  return NativeEnum<TuneMode>(mode, TuneMode::kBackground);
}

absl::StatusOr<ExportFormat> FromProto(v1::ExportFormat format) {
  return NativeEnum<ExportFormat>(format, ExportFormat::kHone);
}

absl::StatusOr<Budget> FromProto(const v1::Budget& budget) {
  Budget result{.families = {budget.families().begin(), budget.families().end()},
                .search = budget.search(),
                .seed = budget.seed(),
                .force = budget.force(),
                .is_stated = budget.effort() == v1::EFFORT_NORMAL};
  HONE_ASSIGN_OR_RETURN(result.effort, NativeEnum<Effort>(budget.effort(), Effort::kNormal));
  if (budget.has_trials()) result.trials = budget.trials();
  if (budget.has_seconds()) result.seconds = budget.seconds();
  return result;
}

absl::StatusOr<CacheFilter> FromProto(const v1::Filter& filter) {
  CacheFilter result{.device = filter.device(), .op = filter.op()};
  if (filter.dtype() != v1::DTYPE_UNSPECIFIED) {
    HONE_ASSIGN_OR_RETURN(const DType dtype, NativeEnum<DType>(filter.dtype()));
    result.dtype = std::string(NameOf(dtype));
  }
  return result;
}

absl::StatusOr<EntryRef> FromProto(const v1::EntryRef& ref) {
  EntryRef result{.id = ref.id(), .device = ref.device()};
  if (ref.has_problem()) {
    HONE_ASSIGN_OR_RETURN(result.problem, FromProto(ref.problem()));
  } else if (ref.id().empty()) {
    return InvalidArgument("no entry is named; give its id or its problem");
  }
  return result;
}

SweepRequest FromProto(const v1::Sweep& sweep) {
  return {.text = sweep.content(),
          .file_name = sweep.name().empty() ? "sweep" : sweep.name(),
          .device = sweep.device(),
          .shard = sweep.shard_index(),
          .shards = sweep.shard_count() == 0 ? 1 : sweep.shard_count(),
          .sent_kernels = {sweep.kernels().begin(), sweep.kernels().end()}};
}

v1::DType ToProto(DType dtype) { return WireEnum<v1::DType>(dtype); }

v1::Origin ToProto(Origin origin) {
  // In the order of Origin, which is not the protocol's.
  constexpr v1::Origin kWire[] = {v1::ORIGIN_FORCED, v1::ORIGIN_PINNED,  v1::ORIGIN_TUNED,
                                  v1::ORIGIN_STALE,  v1::ORIGIN_NEAREST, v1::ORIGIN_DEFAULT};
  static_assert(std::size(kWire) == kOriginNames.size());
  return kWire[static_cast<int>(origin)];
}

v1::Device ToProto(const DeviceInfo& device) {
  v1::Device out;
  out.set_id(device.id);
  out.set_name(device.name);
  out.set_driver(device.driver);
  out.set_vendor(device.vendor);
  out.set_model(device.Model());
  out.set_is_gpu(device.is_gpu);
  out.set_compute_units(device.compute_units);
  out.set_isa(device.isa);
  out.set_memory_bytes(device.memory_bytes);
  for (const std::string& isa : device.isas) out.add_features(isa);
  for (const std::string& feature : device.features) out.add_features(feature);
  return out;
}

v1::TuneProgress ToProto(const TuneProgress& progress) {
  v1::TuneProgress out;
  out.set_fraction(progress.fraction);
  out.set_trials(progress.trials);
  out.set_config(progress.config.ToString());
  out.set_kernel_us(progress.kernel_us);
  out.set_failure(progress.failure);
  if (progress.best_us > 0) out.set_best_config(progress.best.ToString());
  out.set_best_us(progress.best_us);
  return out;
}

v1::TuneResult ToProto(const Tuned& tuned) {
  v1::TuneResult out;
  out.set_device(tuned.device);
  out.set_config(tuned.result.config.ToString());
  out.set_kernel_us(tuned.result.kernel_us);
  out.set_default_config(tuned.result.default_config.ToString());
  out.set_default_us(tuned.result.default_us);
  out.set_trials(tuned.result.trials);
  out.set_failures(tuned.result.failures);
  out.set_entry_id(tuned.entry_id);
  out.set_pinned_config(tuned.pinned_config);
  out.set_noisy(tuned.result.noisy);
  constexpr size_t kMostGroups = 100;
  for (const auto& [count, reason, first] :
       absl::MakeSpan(tuned.result.causes.groups()).subspan(0, kMostGroups)) {
    v1::FailureGroup& group = *out.add_failure_groups();
    group.set_count(count);
    group.set_reason(reason);
    group.set_config(first.ToString());
  }
  return out;
}

v1::Job ToProto(const db::Job& job) {
  v1::Job out;
  out.set_id(job.id);
  out.set_kind(WireEnum<v1::JobKind>(job.kind));
  out.set_state(WireEnum<v1::JobState>(job.state));
  out.set_label(job.label);
  out.set_device(job.device);
  out.set_tasks(job.tasks);
  out.set_tasks_done(job.tasks_done);
  out.set_fraction(job.progress.fraction);
  if (job.progress.seconds_left >= 0) out.set_seconds_left(job.progress.seconds_left);
  out.set_current_problem(job.progress.current);
  out.set_requests(job.requests);
  out.set_error(job.error);
  *out.mutable_created_at() = Timestamp(job.created_at);
  *out.mutable_updated_at() = Timestamp(job.updated_at);
  return out;
}

v1::Task ToProto(const db::Task& task) {
  v1::Task out;
  out.set_line(task.line);
  out.set_name(task.name);
  out.set_problem(task.problem);
  out.set_device(task.device);
  out.set_state(WireEnum<v1::TaskState>(task.state));
  out.set_config(task.config);
  out.set_kernel_us(task.kernel_us);
  out.set_default_us(task.default_us);
  out.set_trials(task.trials);
  out.set_error(task.error);
  out.set_noisy(task.noisy);
  return out;
}

v1::Entry ToProto(const CacheEntry& entry) {
  v1::Entry out;
  out.set_id(entry.id);
  out.set_device(entry.device);
  out.set_device_name(entry.device_name);
  out.set_device_model(entry.device_model);
  out.set_problem(entry.problem);
  out.set_config(entry.config);
  out.set_kernel_us(entry.kernel_us);
  out.set_default_config(entry.default_config);
  out.set_default_us(entry.default_us);
  out.set_driver(entry.driver);
  out.set_stale(entry.stale);
  out.set_pinned(entry.pinned);
  out.set_noisy(entry.noisy);
  out.set_name(entry.name);
  if (!entry.config.empty()) *out.mutable_tuned_at() = Timestamp(entry.tuned_at);
  return out;
}

v1::Trial ToProto(const EntryDetails::Trial& shown) {
  const db::Trial& trial = shown.trial;
  v1::Trial out;
  out.set_id(trial.id);
  out.set_config(trial.config);
  out.set_purpose(WireEnum<v1::TrialPurpose>(trial.purpose));
  out.set_outcome(WireEnum<v1::TrialOutcome>(trial.outcome));
  out.set_reason(trial.reason);
  out.set_kernel_us(trial.kernel_us);
  out.set_seconds(trial.seconds);
  out.set_driver(trial.stamp.driver);
  out.set_stale(shown.stale);
  out.set_imported(trial.imported);
  *out.mutable_ended_at() = Timestamp(trial.at);
  return out;
}

v1::Miss ToProto(const Miss& miss) {
  v1::Miss out;
  out.set_device(miss.device);
  out.set_device_name(miss.device_name);
  out.set_problem(miss.problem);
  out.set_requests(miss.requests);
  *out.mutable_last_at() = Timestamp(miss.last_at);
  return out;
}

}  // namespace hone::server
