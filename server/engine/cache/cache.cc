#include "server/engine/cache/cache.h"

#include <limits>
#include <set>

#include "absl/time/clock.h"
#include "base/status.h"
#include "db/entry_tables.h"
#include "db/job_queue.h"
#include "db/misses.h"
#include "db/prune.h"
#include "kernels/core/catalog.h"
#include "kernels/core/problem_text.h"
#include "server/engine/cache/entry_view.h"
#include "server/engine/cache/import_checks.h"
#include "server/engine/cache/miss_log.h"
#include "server/engine/cache/peaks.h"
#include "server/engine/report/report.h"
#include "server/engine/serving/chooser.h"
#include "tuner/cache_keys.h"
#include "tuner/sweep/sweep_file.h"

namespace hone {
namespace {

// A config whose hardware or source is elsewhere cannot be checked, so it must be one that passed.
absl::Status CheckPassedElsewhere(const EngineContext& context, const db::Entry& entry,
                                  absl::string_view config) {
  HONE_ASSIGN_OR_RETURN(const std::vector<db::Trial> trials,
                        context.store->Trials(entry.subject.key));
  for (const db::Trial& trial : trials) {
    if (trial.config == config && trial.outcome == db::Outcome::kOk) return absl::OkStatus();
  }
  if (context.devices.WithModel(entry.subject.key.model)) {
    return InvalidArgument(config,
                           " has passed no trial; to have it checked, name the entry by its "
                           "problem, with the kernel's T1 file");
  }
  return InvalidArgument("this machine has no ", entry.subject.device_name,
                         ", so it can pin only a config that passed a trial there, and ", config,
                         " did not");
}

// Gives the limits of this machine's devices to the entries that were tuned on them.
absl::Status MeasureMissingPeaks(EngineContext& context, const db::Filter& filter,
                                 const Cancelled& cancelled) {
  if (context.options.read_only) return absl::OkStatus();
  std::set<std::pair<std::string, std::string>> covered;
  return ForEachEntry(context, filter, [&](const db::Entry& entry) -> absl::Status {
    HONE_RETURN_IF_ERROR(Cancellation(cancelled));
    const db::Key& key = entry.subject.key;
    ManagedDevice* managed = context.devices.WithModel(key.model);
    if (!managed || entry.verdicts.empty() || covered.contains({key.model, key.kind}))
      return absl::OkStatus();
    const db::Verdict& verdict = entry.verdicts[0];
    HONE_ASSIGN_OR_RETURN(const auto local,
                          context.store->LocalTrial(key, verdict.config, verdict.stamp));
    const absl::StatusOr<Problem> problem = ParseStoredProblem(entry.subject.problem);
    if (!local || local->purpose == db::Purpose::kCheck || !problem.ok()) return absl::OkStatus();
    covered.emplace(key.model, key.kind);
    EnsurePeak(context, *managed, PeakDType(*problem)).IgnoreError();
    return absl::OkStatus();
  });
}

// A job that has stepped aside, or whose daemon has stopped, will go on from these entries' trials.
absl::StatusOr<std::set<std::string>> EntriesThatJobsAwait(db::Store& store) {
  const db::JobQueue queue(store);
  HONE_ASSIGN_OR_RETURN(const auto jobs, queue.List(std::numeric_limits<int>::max()));
  std::set<std::string> ids;
  for (const db::Job& job : jobs) {
    if (job.finished()) break;
    HONE_ASSIGN_OR_RETURN(const std::vector<db::Task> tasks, queue.Tasks(job.id));
    for (const db::Task& task : tasks) {
      const absl::StatusOr<Problem> problem = ParseStoredProblem(task.problem);
      if (task.state != db::TaskState::kPending || !problem.ok()) continue;
      ids.insert(db::Key{task.model, problem->key().kind, problem->key().sizes}.Id());
    }
  }
  return ids;
}

// The entries that hold the same problem under the other models of its hardware.
absl::StatusOr<std::vector<db::Entry>> TwinsOf(const EngineContext& context,
                                               const db::Entry& entry) {
  const ManagedDevice* managed = context.devices.WithModel(entry.subject.key.model);
  const absl::StatusOr<Problem> problem = ParseStoredProblem(entry.subject.problem);
  if (!managed || !problem.ok()) return std::vector<db::Entry>();
  HONE_ASSIGN_OR_RETURN(std::vector<db::Entry> entries, context.EntriesOf(*problem, *managed));
  std::erase_if(entries, [&](const db::Entry& other) { return other.id == entry.id; });
  return entries;
}

}  // namespace

absl::StatusOr<db::Entry> Cache::Locate(const EntryRef& ref) {
  if (!ref.problem) return context_.store->Get(ref.id);
  HONE_ASSIGN_OR_RETURN(const ManagedDevice* managed,
                        chooser_.PickDevice(*ref.problem, ref.device));
  HONE_ASSIGN_OR_RETURN(auto entries, context_.EntriesOf(*ref.problem, *managed));
  // Under "auto", an entry on any other device is what the user means.
  for (const auto& other : context_.devices.all()) {
    if (!entries.empty() || !IsAuto(ref.device)) break;
    HONE_ASSIGN_OR_RETURN(entries, context_.EntriesOf(*ref.problem, *other));
  }
  if (!entries.empty()) return std::move(entries[0]);
  return NotFound("the cache has no entry for ", FormatProblem(*ref.problem), " on ",
                  managed->info().id, "; tune it first");
}

absl::StatusOr<CacheEntry> Cache::SetPin(const db::Subject& subject,
                                         const std::optional<std::string>& config) {
  HONE_RETURN_IF_ERROR(context_.store->SetPin(subject, config));
  chooser_.Refresh();
  HONE_ASSIGN_OR_RETURN(const db::Entry entry, context_.store->Get(subject.key.Id()));
  return Describe(context_, entry);
}

absl::StatusOr<EntryDetails> Cache::Show(const EntryRef& ref) {
  HONE_ASSIGN_OR_RETURN(const db::Entry entry, Locate(ref));
  EntryDetails details;
  HONE_ASSIGN_OR_RETURN(details.entry, Describe(context_, entry, ref.problem));
  HONE_ASSIGN_OR_RETURN(const std::vector<db::Trial> trials,
                        context_.store->Trials(entry.subject.key));
  const db::IsCurrent is_current = CurrentFor(context_, entry, ref.problem);
  for (const db::Trial& trial : trials) {
    details.trials.push_back({trial, !is_current(trial.config, trial.stamp)});
  }
  return details;
}

absl::StatusOr<SourceFiles> Cache::Emit(const EntryRef& ref, const Cancelled& cancelled) {
  HONE_ASSIGN_OR_RETURN(const db::Entry entry, Locate(ref));
  HONE_ASSIGN_OR_RETURN(const CacheEntry view, Describe(context_, entry, ref.problem));
  if (view.config.empty()) return NotFound("entry ", entry.id, " has no winner yet; tune it first");
  // The caller's own problem may have another alpha or scale than the one that was tuned.
  HONE_ASSIGN_OR_RETURN(const Problem problem, ref.problem ? absl::StatusOr<Problem>(*ref.problem)
                                                           : ParseStoredProblem(view.problem));
  ManagedDevice* managed = context_.devices.WithModel(view.device_model, ref.device);
  if (const auto& emit = problem.op().emit) {
    if (view.stale && !view.pinned)
      return FailedPrecondition("entry ", entry.id, " is stale; tune it again");
    HONE_ASSIGN_OR_RETURN(const Config config, Config::Parse(view.config));
    // A pin outlives edits to the kernel, which may have made it wrong.
    if (view.pinned && managed && !problem.families().empty()) {
      HONE_RETURN_IF_ERROR(ResolveConfig(view.config, problem, managed->info()).status());
      HONE_RETURN_IF_ERROR(checker_.Check(problem, *managed, config, cancelled));
    }
    return emit(config);
  }
  if (!managed) {
    return FailedPrecondition(
        "a kernel's source depends on its device, so emit it on a machine that has a ",
        view.device_name);
  }
  HONE_ASSIGN_OR_RETURN(const Config config, ResolveConfig(view.config, problem, managed->info()));
  return FindFamily(problem.op(), config.family())->Emit(problem, config, managed->info());
}

absl::StatusOr<CacheEntry> Cache::Pin(const EntryRef& ref, absl::string_view given,
                                      const Cancelled& cancelled) {
  HONE_RETURN_IF_ERROR(context_.CheckWritable());
  db::Entry entry;
  if (ref.problem && !given.empty()) {
    HONE_ASSIGN_OR_RETURN(
        const ManagedDevice* managed,
        chooser_.PickDevice(*ref.problem, ref.device, given.substr(0, given.find(':'))));
    HONE_ASSIGN_OR_RETURN(const auto entries, context_.EntriesOf(*ref.problem, *managed));
    // A second pin would hide the first, which would serve again after `unpin`.
    const bool has_pin = !entries.empty() && entries[0].pin;
    entry.subject = has_pin ? entries[0].subject : SubjectOf(*ref.problem, managed->info());
  } else {
    HONE_ASSIGN_OR_RETURN(entry, Locate(ref));
  }
  const db::Verdict* winner = entry.Winner(CurrentFor(context_, entry, ref.problem));
  if (given.empty() && !winner) {
    return InvalidArgument("entry ", entry.id,
                           " has no winner to pin; tune it first, or give a config");
  }
  const std::string text = given.empty() ? winner->config : std::string(given);

  ManagedDevice* managed = context_.devices.WithModel(entry.subject.key.model, ref.device);
  HONE_ASSIGN_OR_RETURN(const Problem problem, ref.problem&& ref.problem->user()
                                                   ? absl::StatusOr<Problem>(*ref.problem)
                                                   : ParseStoredProblem(entry.subject.problem));
  if (!managed || problem.families().empty()) {
    if (!given.empty()) HONE_RETURN_IF_ERROR(CheckPassedElsewhere(context_, entry, text));
    return SetPin(entry.subject, text);
  }
  if (problem.empty())
    return InvalidArgument("an empty problem runs no kernel, so it has nothing to pin");
  HONE_ASSIGN_OR_RETURN(const Config config, ResolveConfig(text, problem, managed->info()));
  HONE_RETURN_IF_ERROR(checker_.Check(problem, *managed, config, cancelled));
  return SetPin(entry.subject, config.ToString());
}

absl::StatusOr<CacheEntry> Cache::Unpin(const EntryRef& ref) {
  HONE_RETURN_IF_ERROR(context_.CheckWritable());
  HONE_ASSIGN_OR_RETURN(const db::Entry entry, Locate(ref));
  HONE_ASSIGN_OR_RETURN(const std::vector<db::Entry> twins, TwinsOf(context_, entry));
  for (const db::Entry& twin : twins) {
    if (twin.pin) HONE_RETURN_IF_ERROR(SetPin(twin.subject, std::nullopt).status());
  }
  return SetPin(entry.subject, std::nullopt);
}

absl::StatusOr<CacheEntry> Cache::Delete(const EntryRef& ref) {
  HONE_RETURN_IF_ERROR(context_.CheckWritable());
  HONE_ASSIGN_OR_RETURN(const db::Entry entry, Locate(ref));
  HONE_ASSIGN_OR_RETURN(CacheEntry view, Describe(context_, entry));
  std::vector<std::string> ids = {entry.id};
  if (ref.problem) {
    HONE_ASSIGN_OR_RETURN(const std::vector<db::Entry> twins, TwinsOf(context_, entry));
    for (const db::Entry& twin : twins) ids.push_back(twin.id);
  }
  HONE_RETURN_IF_ERROR(context_.store->Delete(ids).status());
  chooser_.Refresh();
  return view;
}

absl::StatusOr<int64_t> Cache::Prune(const PruneRequest& request) {
  if (!request.dry_run) HONE_RETURN_IF_ERROR(context_.CheckWritable());
  HONE_ASSIGN_OR_RETURN(db::Filter filter, StoreFilter(context_, request.filter));
  filter.unfinished = true;
  const bool stale =
      request.stale || !(request.other_devices || request.unfinished || request.older_than);
  const absl::Time cutoff = absl::Now() - request.older_than.value_or(absl::InfiniteDuration());
  HONE_ASSIGN_OR_RETURN(const std::set<std::string> awaited, EntriesThatJobsAwait(*context_.store));

  const auto goes = [&](const db::Entry& entry) -> absl::StatusOr<bool> {
    HONE_ASSIGN_OR_RETURN(const CacheEntry view, Describe(context_, entry));
    const bool by_age = view.config.empty() ? request.unfinished && !awaited.contains(entry.id)
                                            : view.tuned_at < cutoff;
    return by_age || (stale && view.stale) || (request.other_devices && view.device.empty());
  };
  HONE_ASSIGN_OR_RETURN(const int64_t removed,
                        db::Prune(*context_.store, filter, goes, request.dry_run));
  chooser_.Refresh();
  return removed;
}

absl::StatusOr<MissList> Cache::Misses(const CacheFilter& filter, bool all) {
  misses_.FlushUnlessBusy();
  HONE_ASSIGN_OR_RETURN(const db::Filter matching, StoreFilter(context_, filter));
  HONE_ASSIGN_OR_RETURN(const std::vector<db::Miss> misses,
                        db::ListMisses(*context_.store, matching));
  MissList list;
  std::vector<SweepRow> rows;
  for (const auto& [subject, requests, last_at] : misses) {
    HONE_ASSIGN_OR_RETURN(std::optional<db::Entry> entry, context_.store->Find(subject.key));
    HONE_ASSIGN_OR_RETURN(Problem problem, ParseStoredProblem(subject.problem));
    const ManagedDevice* managed = context_.devices.WithModel(subject.key.model);
    if (managed) {
      HONE_ASSIGN_OR_RETURN(auto entries, context_.EntriesOf(problem, *managed));
      if (!entries.empty()) entry = std::move(entries[0]);
    }
    if (entry && !all && TunedStateOf(context_, checker_, problem, *entry).tuned()) continue;
    const std::string device = managed ? managed->unprobed().id : "";
    list.misses.push_back({device, subject.device_name, subject.problem, requests, last_at});
    rows.push_back({std::move(problem),
                    absl::StrCat(requests, requests == 1 ? " request" : " requests"),
                    IsAuto(filter.device) ? device : ""});
  }
  list.sweep_file = WriteSweep(rows);
  return list;
}

absl::StatusOr<int64_t> Cache::ClearMisses() {
  HONE_RETURN_IF_ERROR(context_.CheckWritable());
  misses_.Flush();
  return db::ClearMisses(*context_.store);
}

absl::StatusOr<int64_t> Cache::Export(const CacheFilter& filter, absl::string_view entry_id,
                                      ExportFormat format, const db::Sink& write,
                                      const Cancelled& cancelled) {
  HONE_ASSIGN_OR_RETURN(db::Filter matching, StoreFilter(context_, filter));
  if (!entry_id.empty()) {
    HONE_ASSIGN_OR_RETURN(const db::Entry entry, context_.store->Get(entry_id));
    matching.id = entry.id;
  }
  const db::Sink until_cancelled = [&](absl::string_view piece) {
    const absl::Status interruption = Cancellation(cancelled);
    return interruption.ok() ? write(piece) : interruption;
  };
  if (format == ExportFormat::kT4) return db::ExportT4(*context_.store, matching, until_cancelled);
  HONE_RETURN_IF_ERROR(MeasureMissingPeaks(context_, matching, cancelled));
  return db::Export(*context_.store, matching, until_cancelled);
}

absl::StatusOr<db::ImportCounts> Cache::Import(absl::Span<const db::ImportFile> files,
                                               bool dry_run) {
  if (!dry_run) HONE_RETURN_IF_ERROR(context_.CheckWritable());
  HONE_ASSIGN_OR_RETURN(const db::ImportCounts counts,
                        db::Import(*context_.store, files, ImportChecksOfThisBuild(), dry_run));
  chooser_.Refresh();
  return counts;
}

absl::StatusOr<std::string> Cache::Report(const CacheFilter& filter, const Cancelled& cancelled) {
  HONE_ASSIGN_OR_RETURN(const db::Filter matching, StoreFilter(context_, filter));
  HONE_ASSIGN_OR_RETURN(ReportData data, GatherReport(context_, matching, cancelled));
  HONE_ASSIGN_OR_RETURN(data.pieces, Pieces());
  std::erase_if(data.pieces,
                [&](const TimedPiece& x) { return !db::Matches(matching, x.time.subject.key); });
  return RenderReport(data);
}

}  // namespace hone
