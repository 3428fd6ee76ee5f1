#include "server/handlers/handlers.h"

#include <deque>

#include "base/status.h"
#include "proto/limits.h"
#include "server/engine/engine.h"
#include "server/handlers/conversions.h"
#include "server/handlers/execution.h"
#include "server/handlers/problem_messages.h"
#include "tuner/sweep/sweep_file.h"

namespace hone::server {
namespace {

static_assert(v1::kMaxSweepFileBytes == kMaxSweepBytes);

template <typename Item, typename Message>
void AddAll(const std::vector<Item>& items, google::protobuf::RepeatedPtrField<Message>* field) {
  for (const Item& item : items) field->Add(ToProto(item));
}

template <typename Reply>
void SetChoice(const Choice& choice, Reply& reply) {
  reply.set_device(choice.device);
  reply.set_config(choice.config);
  reply.set_origin(ToProto(choice.origin));
}

template <typename Reply>
void SetServed(const Served& served, Reply& reply) {
  reply.set_config(served.choice.config);
  reply.set_origin(ToProto(served.choice.origin));
  reply.set_entry_id(served.choice.entry_id);
  reply.set_kernel_us(served.kernel_us);
  reply.set_tuning_queued(served.tuning_queued);
}

// Releases what the request asks to, whether or not its steps could be `added`, and runs them.
absl::StatusOr<std::vector<Served>> RunSteps(Engine& engine, Execution& execution,
                                             const absl::Status& added, const auto& request,
                                             auto& reply) {
  for (const std::string& name : request.release()) engine.memory().Release(name).IgnoreError();
  HONE_RETURN_IF_ERROR(added);
  HONE_ASSIGN_OR_RETURN(std::vector<Served> steps,
                        execution.Run(request.device(), request.tune(), request.destination(),
                                      *reply.mutable_output(), *reply.mutable_other_outputs()));
  reply.set_device(steps[0].choice.device);
  if (reply.output().has_quantization())
    *reply.mutable_output_quantization() = reply.output().quantization();
  return steps;
}

template <typename Reply>
absl::Status SetEntry(const absl::StatusOr<CacheEntry>& entry, Reply& reply) {
  if (entry.ok()) *reply.mutable_entry() = ToProto(*entry);
  return entry.status();
}

template <typename Message>
absl::Status SendChunks(absl::string_view bytes, const Send<Message>& send) {
  Message message;
  for (size_t at = 0; at < bytes.size(); at += v1::kChunkBytes) {
    message.set_chunk(std::string(bytes.substr(at, v1::kChunkBytes)));
    if (!send(message)) return absl::CancelledError("the client has gone");
  }
  return absl::OkStatus();
}

absl::Status AddSteps(const v1::ExecuteChainRequest& request, Execution& execution) {
  const int count = request.steps_size();
  if (count < 1 || count > v1::kMaxChainSteps) {
    return InvalidArgument("a chain has 1 to ", v1::kMaxChainSteps, " steps, not ", count);
  }
  for (int i = 0; i < count; ++i) {
    const v1::Step& step = request.steps(i);
    HONE_RETURN_IF_ERROR(
        InStep(execution.AddStep(step.op(), step.inputs(), step.config()), i, count));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status Handlers::Handle(const v1::ListDevicesRequest&, v1::ListDevicesResponse& reply) {
  AddAll(engine_.devices(), reply.mutable_devices());
  for (v1::Device& device : *reply.mutable_devices()) {
    const MemoryUsage usage = engine_.memory().Usage(device.id());
    device.set_resident_bytes(usage.bytes);
    device.set_resident_limit_bytes(usage.limit_bytes);
  }
  for (const std::string& note : engine_.device_notes()) reply.add_notes(note);
  for (const std::string& id : engine_.DevicesDown()) {
    reply.add_notes(id + " has failed, and its driver gives no new context; restart the daemon");
  }
  return absl::OkStatus();
}

absl::Status Handlers::Handle(const v1::ListOperatorsRequest&, v1::ListOperatorsResponse& reply) {
  reply = DescribeOperators();
  return absl::OkStatus();
}

absl::Status Handlers::Handle(const v1::ExecuteRequest& request, v1::ExecuteResponse& reply) {
  Execution execution(engine_, caller_);
  const absl::Status added = execution.AddStep(request.op(), request.inputs(), request.config());
  HONE_ASSIGN_OR_RETURN(const auto steps, RunSteps(engine_, execution, added, request, reply));
  SetServed(steps[0], reply);
  return absl::OkStatus();
}

absl::Status Handlers::Handle(const v1::ExecuteChainRequest& request,
                              v1::ExecuteChainResponse& reply) {
  Execution execution(engine_, caller_);
  const absl::Status added = AddSteps(request, execution);
  HONE_ASSIGN_OR_RETURN(const auto steps, RunSteps(engine_, execution, added, request, reply));
  for (const Served& served : steps) {
    SetServed(served, *reply.add_steps());
    reply.set_kernel_us(reply.kernel_us() + served.kernel_us);
  }
  return absl::OkStatus();
}

absl::Status Handlers::Handle(const v1::ExplainRequest& request, v1::ExplainResponse& reply) {
  HONE_ASSIGN_OR_RETURN(const Problem problem, FromProto(request.problem()));
  Describe(problem, reply);
  if (request.problem_only()) return absl::OkStatus();
  HONE_ASSIGN_OR_RETURN(const Choice choice,
                        engine_.Explain(problem, {request.device(), request.config()}));
  SetChoice(choice, reply);
  reply.set_entry_id(choice.entry_id);
  return absl::OkStatus();
}

absl::Status Handlers::Handle(const v1::BenchmarkRequest& request, v1::BenchmarkResponse& reply) {
  HONE_ASSIGN_OR_RETURN(const Problem problem, FromProto(request.problem()));
  HONE_RETURN_IF_ERROR(caller_.MayRun(problem));
  HONE_ASSIGN_OR_RETURN(const Served served,
                        engine_.Bench(problem, {request.device(), request.config(),
                                                TuneMode::kNever, caller_.cancelled}));
  SetChoice(served.choice, reply);
  reply.set_kernel_us(served.kernel_us);
  reply.set_bytes_moved(problem.bytes_moved());
  reply.set_flops(problem.flops());
  return absl::OkStatus();
}

absl::Status Handlers::Handle(const v1::ListConfigsRequest& request,
                              v1::ListConfigsResponse& reply) {
  HONE_ASSIGN_OR_RETURN(const Problem problem, FromProto(request.problem()));
  const ConfigQuery query{.families = {request.families().begin(), request.families().end()},
                          .sample = request.sample(),
                          .seed = request.seed()};
  HONE_ASSIGN_OR_RETURN(const ConfigList list, engine_.Configs(problem, request.device(), query));
  reply.set_device(list.device);
  reply.mutable_configs()->Assign(list.configs.begin(), list.configs.end());
  reply.set_total(list.total);
  reply.set_total_is_estimate(list.is_estimate);
  return absl::OkStatus();
}

absl::Status Handlers::Handle(const v1::SendKernelRequest& request, v1::SendKernelResponse& reply) {
  using custom::Bundle;
  std::vector<Bundle::Piece> data;
  for (const Bundle::Kind kind : {Bundle::kArgument, Bundle::kExpected}) {
    for (const v1::Tensor& tensor :
         kind == Bundle::kArgument ? request.arguments() : request.expected()) {
      HONE_ASSIGN_OR_RETURN(const DType dtype, FromProto(tensor.dtype()));
      data.push_back({kind, tensor.name(), tensor.data(), dtype});
    }
  }
  const KernelFiles files = {
      request.spec(), request.source(), {request.files().begin(), request.files().end()}};
  HONE_ASSIGN_OR_RETURN(*reply.mutable_id(), engine_.SendKernel(files, std::move(data)));
  return absl::OkStatus();
}

absl::Status Handlers::Handle(const v1::TuneRequest& request, const Send<v1::TuneResponse>& send) {
  HONE_ASSIGN_OR_RETURN(const Problem problem, FromProto(request.problem()));
  v1::TuneResponse event;
  TuneOptions options{.resume = request.resume(), .cancelled = caller_.cancelled};
  HONE_ASSIGN_OR_RETURN(options.budget, FromProto(request.budget()));
  options.progress = [&](const TuneProgress& progress) {
    *event.mutable_progress() = ToProto(progress);
    send(event);
  };
  HONE_ASSIGN_OR_RETURN(const Tuned tuned,
                        engine_.Tune(problem, request.device(), std::move(options)));
  *event.mutable_result() = ToProto(tuned);
  if (problem.user()) event.mutable_result()->set_checked_against(problem.user()->checked_against);
  send(event);
  return absl::OkStatus();
}

absl::Status Handlers::Handle(const v1::StartSweepRequest& request, v1::StartSweepResponse& reply) {
  SweepRequest sweep = FromProto(request.sweep());
  HONE_ASSIGN_OR_RETURN(sweep.budget, FromProto(request.budget()));
  HONE_ASSIGN_OR_RETURN(const int64_t id, engine_.jobs().Sweep(sweep));
  HONE_ASSIGN_OR_RETURN(const JobDetails details, engine_.jobs().Get(id));
  *reply.mutable_job() = ToProto(details.job);
  return absl::OkStatus();
}

absl::Status Handlers::Handle(const v1::CheckSweepRequest& request, v1::CheckSweepResponse& reply) {
  HONE_ASSIGN_OR_RETURN(const auto tasks, engine_.jobs().Check(FromProto(request.sweep())));
  AddAll(tasks, reply.mutable_tasks());
  return absl::OkStatus();
}

absl::Status Handlers::Handle(const v1::ListJobsRequest& request, v1::ListJobsResponse& reply) {
  HONE_ASSIGN_OR_RETURN(const auto jobs, request.limit() == 0
                                             ? engine_.jobs().List()
                                             : engine_.jobs().List(request.limit()));
  AddAll(jobs, reply.mutable_jobs());
  return absl::OkStatus();
}

absl::Status Handlers::Handle(const v1::WatchJobRequest& request,
                              const Send<v1::WatchJobResponse>& send) {
  const auto tell = [&](const JobDetails& news, bool is_last) {
    v1::WatchJobResponse message;
    *message.mutable_job() = ToProto(news.job);
    AddAll(news.tasks, is_last ? message.mutable_tasks() : message.mutable_ended());
    send(message);
  };
  const auto update = [&](const JobDetails& news) { tell(news, false); };
  HONE_ASSIGN_OR_RETURN(const JobDetails end,
                        engine_.jobs().Watch(request.id(), update, caller_.cancelled));
  tell(end, true);
  return absl::OkStatus();
}

absl::Status Handlers::Handle(const v1::CancelJobRequest& request, v1::CancelJobResponse& reply) {
  HONE_ASSIGN_OR_RETURN(const db::Job job, engine_.jobs().Cancel(request.id()));
  *reply.mutable_job() = ToProto(job);
  return absl::OkStatus();
}

absl::Status Handlers::Handle(const v1::ListEntriesRequest& request,
                              v1::ListEntriesResponse& reply) {
  CacheQuery query{.nearest = request.nearest(), .page_token = request.page_token()};
  HONE_ASSIGN_OR_RETURN(query.filter, FromProto(request.filter()));
  if (request.has_shape()) {
    query.shape = FormatShape({request.shape().sizes().begin(), request.shape().sizes().end()});
  }
  if (request.has_batch()) query.batch = request.batch();
  if (request.page_size() != 0) query.page_size = request.page_size();
  HONE_ASSIGN_OR_RETURN(const CachePage page, engine_.cache().List(query));
  AddAll(page.entries, reply.mutable_entries());
  reply.set_next_page_token(page.next_page_token);
  return absl::OkStatus();
}

absl::Status Handlers::Handle(const v1::GetEntryRequest& request, v1::GetEntryResponse& reply) {
  HONE_ASSIGN_OR_RETURN(const EntryRef ref, FromProto(request.entry()));
  HONE_ASSIGN_OR_RETURN(const EntryDetails details, engine_.cache().Show(ref));
  *reply.mutable_entry() = ToProto(details.entry);
  AddAll(details.trials, reply.mutable_trials());
  return absl::OkStatus();
}

absl::Status Handlers::Handle(const v1::EmitSourcesRequest& request,
                              v1::EmitSourcesResponse& reply) {
  HONE_ASSIGN_OR_RETURN(const EntryRef ref, FromProto(request.entry()));
  HONE_ASSIGN_OR_RETURN(const SourceFiles files, engine_.cache().Emit(ref, caller_.cancelled));
  for (const auto& [name, text] : files) {
    v1::SourceFile& file = *reply.add_files();
    file.set_name(name);
    file.set_content(text);
  }
  return absl::OkStatus();
}

absl::Status Handlers::Handle(const v1::PinEntryRequest& request, v1::PinEntryResponse& reply) {
  HONE_ASSIGN_OR_RETURN(const EntryRef ref, FromProto(request.entry()));
  return SetEntry(engine_.cache().Pin(ref, request.config(), caller_.cancelled), reply);
}

absl::Status Handlers::Handle(const v1::UnpinEntryRequest& request, v1::UnpinEntryResponse& reply) {
  HONE_ASSIGN_OR_RETURN(const EntryRef ref, FromProto(request.entry()));
  return SetEntry(engine_.cache().Unpin(ref), reply);
}

absl::Status Handlers::Handle(const v1::DeleteEntryRequest& request,
                              v1::DeleteEntryResponse& reply) {
  HONE_ASSIGN_OR_RETURN(const EntryRef ref, FromProto(request.entry()));
  return SetEntry(engine_.cache().Delete(ref), reply);
}

absl::Status Handlers::Handle(const v1::PruneCacheRequest& request, v1::PruneCacheResponse& reply) {
  PruneRequest prune{.stale = request.stale(),
                     .other_devices = request.other_devices(),
                     .unfinished = request.unfinished(),
                     .dry_run = request.dry_run()};
  HONE_ASSIGN_OR_RETURN(prune.filter, FromProto(request.filter()));
  if (request.has_older_than_days()) {
    if (!(request.older_than_days() >= 0)) {
      return InvalidArgument("--older-than is ", request.older_than_days(),
                             ", not a number of days");
    }
    prune.older_than = absl::Hours(24) * request.older_than_days();
  }
  HONE_ASSIGN_OR_RETURN(const int64_t pruned, engine_.cache().Prune(prune));
  reply.set_pruned(pruned);
  return absl::OkStatus();
}

absl::Status Handlers::Handle(const v1::ListMissesRequest& request, v1::ListMissesResponse& reply) {
  HONE_ASSIGN_OR_RETURN(const CacheFilter filter, FromProto(request.filter()));
  HONE_ASSIGN_OR_RETURN(const MissList list, engine_.cache().Misses(filter, request.all()));
  AddAll(list.misses, reply.mutable_misses());
  reply.set_sweep_file(list.sweep_file);
  return absl::OkStatus();
}

absl::Status Handlers::Handle(const v1::ClearMissesRequest&, v1::ClearMissesResponse& reply) {
  HONE_ASSIGN_OR_RETURN(const int64_t cleared, engine_.cache().ClearMisses());
  reply.set_cleared(cleared);
  return absl::OkStatus();
}

absl::Status Handlers::Handle(const v1::ExportCacheRequest& request,
                              const Send<v1::ExportCacheResponse>& send) {
  HONE_ASSIGN_OR_RETURN(const CacheFilter filter, FromProto(request.filter()));
  HONE_ASSIGN_OR_RETURN(const ExportFormat format, FromProto(request.format()));
  const auto write = [&](absl::string_view piece) { return SendChunks(piece, send); };
  HONE_ASSIGN_OR_RETURN(
      const int64_t entries,
      engine_.cache().Export(filter, request.entry_id(), format, write, caller_.cancelled));
  v1::ExportCacheResponse last;
  last.set_entries(entries);
  send(last);
  return absl::OkStatus();
}

absl::Status Handlers::Handle(const Receive<v1::ImportCacheRequest>& receive,
                              v1::ImportCacheResponse& reply) {
  std::vector<db::ImportFile> files;
  std::deque<std::string> texts;
  int64_t bytes = 0;
  bool dry_run = false;
  for (v1::ImportCacheRequest message; !message.last();) {
    if (!receive(message)) return InvalidArgument("the import ended with no message marked `last`");
    if (message.has_name()) {
      files.push_back({.name = message.name()});
      texts.emplace_back();
      bytes += sizeof(db::ImportFile) + sizeof(std::string) + message.name().size();
    }
    if (files.empty()) return InvalidArgument("the import names no file");
    bytes += message.chunk().size();
    if (bytes > v1::kMaxImportBytes) {
      return ResourceExhausted("the import is over the limit of ", v1::kMaxImportBytes >> 20,
                               " MiB");
    }
    files.back().text = texts.back().append(message.chunk());
    dry_run |= message.dry_run();
  }
  HONE_ASSIGN_OR_RETURN(const db::ImportCounts counts, engine_.cache().Import(files, dry_run));
  reply.set_entries(counts.entries);
  reply.set_new_entries(counts.new_entries);
  reply.set_new_trials(counts.new_trials);
  reply.set_new_verdicts(counts.new_verdicts);
  reply.set_new_pins(counts.new_pins);
  return absl::OkStatus();
}

absl::Status Handlers::Handle(const v1::RenderReportRequest& request,
                              const Send<v1::RenderReportResponse>& send) {
  HONE_ASSIGN_OR_RETURN(const CacheFilter filter, FromProto(request.filter()));
  HONE_ASSIGN_OR_RETURN(const std::string page, engine_.cache().Report(filter, caller_.cancelled));
  return SendChunks(page, send);
}

}  // namespace hone::server
