#include <algorithm>
#include <filesystem>
#include <iostream>
#include <map>
#include <set>

#include "absl/cleanup/cleanup.h"
#include "base/status.h"
#include "base/utf8.h"
#include "client/cli/commands.h"
#include "client/cli/interrupts.h"
#include "client/cli/json.h"
#include "client/cli/session.h"
#include "client/cli/stated_problem.h"
#include "client/cli/table.h"
#include "client/files.h"
#include "proto/limits.h"

namespace hone::cli {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kLargestPage = 1000;
constexpr int64_t kNearestShown = 10;
constexpr int kTrialsShown = 10;

// A request whose `filter` is the one stated.
template <typename Request>
absl::StatusOr<Request> FilterRequest(const Arguments& a) {
  Request request;
  HONE_ASSIGN_OR_RETURN(const auto dtype, ValueOf<v1::DType>("--dtype", a.dtype));
  request.mutable_filter()->set_dtype(dtype);
  request.mutable_filter()->set_device(a.device);
  request.mutable_filter()->set_op(a.op);
  return request;
}

// A request whose `entry` is the one stated.
template <typename Request>
absl::StatusOr<Request> EntryRequest(const Session& session) {
  const Arguments& a = session.arguments;
  Request request;
  if (a.words.empty())
    return InvalidArgument("name one entry, by its id from `hone cache list` or by its problem");
  request.mutable_entry()->set_id(ValidUtf8(a.words[0]));
  if (a.words.size() == 1) return request;
  HONE_ASSIGN_OR_RETURN(*request.mutable_entry(), ProblemRequest<v1::EntryRef>(session));
  return request;
}

absl::Status Save(const std::string& path, absl::string_view content) {
  return Uninterrupted([&] { return client::WriteFile(path, {content}); });
}

void PrintWritten(const Session& session, const std::string& path, const std::string& unit,
                  int64_t count, const std::string& what) {
  std::cout << Printable(session.arguments.json ? WrittenFileJson(path, unit, count)
                                                : absl::StrCat("Wrote ", what, " to ", path, "."))
            << "\n";
}

template <typename Record>
const std::string& DeviceOf(const Record& record) {
  return record.device().empty() ? record.device_name() : record.device();
}

std::string StateOf(const v1::Entry& entry) {
  if (entry.config().empty()) return "unfinished";
  const char* noisy = entry.noisy() ? ",noisy" : "";
  if (entry.pinned()) return absl::StrCat(entry.stale() ? "pinned,stale" : "pinned", noisy);
  return absl::StrCat(entry.stale() ? "stale" : "tuned", noisy);
}

std::string FormatTime(const google::protobuf::Timestamp& time) {
  return absl::FormatTime("%Y-%m-%d %H:%M", absl::FromUnixSeconds(time.seconds()),
                          absl::LocalTimeZone());
}

std::string EntryText(const v1::Entry& entry) {
  Table table;
  table.Row({"entry", entry.id()})
      .Row({"device",
            absl::StrCat(entry.device(), entry.device().empty() ? "" : ", ", entry.device_name())})
      .Row({"problem", entry.problem()})
      .Row({"state", StateOf(entry)});
  if (entry.config().empty()) return table.ToString();
  table.Row({"config", entry.config()})
      .Row({"default", FormatMicroseconds(entry.default_us())})
      .Row({"tuned", FormatMicroseconds(entry.kernel_us())})
      .Row({"speed-up", FormatSpeedup(entry.default_us(), entry.kernel_us())})
      .Row({"date", FormatTime(entry.tuned_at())});
  if (!entry.driver().empty()) table.Row({"driver", entry.driver()});
  return table.ToString();
}

// The fastest few configs, each by its best current trial, then a few failures.
std::vector<int> NotableTrials(const v1::GetEntryResponse& reply) {
  std::vector<int> timed, failed;
  for (int i = 0; i < reply.trials_size(); ++i) {
    if (reply.trials(i).outcome() != v1::TRIAL_OUTCOME_OK) {
      if (failed.size() < kTrialsShown) failed.push_back(i);
    } else if (reply.trials(i).purpose() != v1::TRIAL_PURPOSE_CHECK) {
      timed.push_back(i);
    }
  }
  std::ranges::sort(timed, {}, [&](int i) {
    return std::pair(reply.trials(i).stale(), reply.trials(i).kernel_us());
  });
  std::vector<int> notable;
  std::set<std::string> seen;
  for (int i : timed) {
    if (notable.size() < kTrialsShown && seen.insert(reply.trials(i).config()).second) {
      notable.push_back(i);
    }
  }
  notable.insert(notable.end(), failed.begin(), failed.end());
  return notable;
}

std::string TrialsText(const v1::GetEntryResponse& reply, bool all) {
  if (reply.trials().empty()) return "";
  Table table({">TRIAL", "PURPOSE", ">TIME", "CONFIG", "OUTCOME"});
  const auto add = [&](int i) {
    const v1::Trial& trial = reply.trials(i);
    table.Row({absl::StrCat(i + 1), WordOf(trial.purpose()), FormatMicroseconds(trial.kernel_us()),
               trial.config(),
               absl::StrCat(WordOf(trial.outcome()), trial.stale() ? ", stale" : "",
                            trial.imported() ? ", imported" : "",
                            trial.reason().empty() ? "" : ": ", trial.reason())});
  };
  if (all) {
    for (int i = 0; i < reply.trials_size(); ++i) add(i);
    return "\n" + table.ToString();
  }
  std::ranges::for_each(NotableTrials(reply), add);
  return absl::StrCat("\nThe fastest and the failed of ", Counted(reply.trials_size(), "trial"),
                      " (--all lists every one):\n", table.ToString());
}

// Every file is written under another name before any takes its own, so a failure leaves none.
absl::Status WriteTogether(const fs::path& folder, const v1::EmitSourcesResponse& sources) {
  std::error_code error;
  const bool made = fs::create_directories(folder, error);
  if (error) {
    return InvalidArgument("cannot make the folder ", folder.string(), ": ", error.message());
  }
  std::map<fs::path, fs::path> drafts;
  const absl::Cleanup tidy = [&] {
    for (const auto& [path, draft] : drafts) fs::remove(draft, error);
    if (made) fs::remove(folder, error);  // only if it is empty
  };
  for (const v1::SourceFile& file : sources.files()) {
    // Only the last part of the name counts, so that no server can write outside the folder.
    const fs::path path = folder / fs::path(file.name()).filename();
    HONE_RETURN_IF_ERROR(client::CheckWritable(path));
    drafts[path] = absl::StrCat(path.string(), ".", getpid());
    HONE_RETURN_IF_ERROR(client::WriteFile(drafts[path], {file.content()}));
  }
  for (const auto& [path, draft] : drafts) {
    fs::rename(draft, path, error);
    if (error) return Internal("cannot write ", path.string(), ": ", error.message());
    Note("wrote " + path.string());
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status CacheList(const Session& session) {
  const Arguments& a = session.arguments;
  HONE_ASSIGN_OR_RETURN(auto request, FilterRequest<v1::ListEntriesRequest>(a));
  if (a.words.size() + !a.op.empty() > 1) {
    return InvalidArgument("name at most one operator, and give shapes with --shape");
  }
  if (!a.words.empty()) request.mutable_filter()->set_op(ValidUtf8(a.words[0]));
  if (!a.shape && (a.nearest || a.batch)) {
    return InvalidArgument("--nearest and --batch need a --shape");
  }
  if (a.shape) request.mutable_shape()->mutable_sizes()->Assign(a.shape->begin(), a.shape->end());
  if (a.batch) request.set_batch(*a.batch);
  request.set_nearest(a.nearest);
  request.set_page_token(a.page);

  const int64_t limit = a.limit.value_or(a.nearest ? kNearestShown : INT64_MAX);
  v1::ListEntriesResponse list;
  do {
    request.set_page_size(std::min(limit - list.entries_size(), kLargestPage));
    HONE_ASSIGN_OR_RETURN(const auto page, session.client.ListEntries(request));
    list.mutable_entries()->MergeFrom(page.entries());
    request.set_page_token(page.next_page_token());
  } while (!request.page_token().empty() && list.entries_size() < limit);
  list.set_next_page_token(request.page_token());

  Table table({"ID", "DEVICE", "PROBLEM", ">TIME", ">SPEED-UP", "STATE", "CONFIG"});
  for (const v1::Entry& entry : list.entries()) {
    table.Row({entry.id(), DeviceOf(entry), entry.problem(), FormatMicroseconds(entry.kernel_us()),
               FormatSpeedup(entry.default_us(), entry.kernel_us()), StateOf(entry),
               entry.config()});
  }
  session.Print(list, list.entries().empty() ? "No entries.\n" : table.ToString());
  if (!a.json && !list.next_page_token().empty()) {
    Note("there are more; go on with --page " + list.next_page_token());
  }
  return absl::OkStatus();
}

absl::Status CacheShow(const Session& session) {
  const Arguments& a = session.arguments;
  HONE_ASSIGN_OR_RETURN(const auto request, EntryRequest<v1::GetEntryRequest>(session));
  HONE_ASSIGN_OR_RETURN(const auto reply, session.client.GetEntry(request));
  if (a.emit) {
    // As the user named it: the id alone would lose attributes that are not in the key.
    v1::EmitSourcesRequest emit;
    *emit.mutable_entry() = request.entry();
    HONE_ASSIGN_OR_RETURN(const auto sources, session.client.EmitSources(emit));
    HONE_RETURN_IF_ERROR(Uninterrupted([&] { return WriteTogether(a.emit->name, sources); }));
  }
  session.Print(reply, EntryText(reply.entry()) + (a.emit ? "" : TrialsText(reply, a.all)));
  return absl::OkStatus();
}

absl::Status CachePin(const Session& session) {
  HONE_ASSIGN_OR_RETURN(auto request, EntryRequest<v1::PinEntryRequest>(session));
  request.set_config(session.arguments.config);
  HONE_ASSIGN_OR_RETURN(const auto reply, session.client.PinEntry(request));
  session.Print(reply, EntryText(reply.entry()));
  return absl::OkStatus();
}

absl::Status CacheUnpin(const Session& session) {
  HONE_ASSIGN_OR_RETURN(const auto request, EntryRequest<v1::UnpinEntryRequest>(session));
  HONE_ASSIGN_OR_RETURN(const auto reply, session.client.UnpinEntry(request));
  session.Print(reply, EntryText(reply.entry()));
  return absl::OkStatus();
}

absl::Status CacheDelete(const Session& session) {
  HONE_ASSIGN_OR_RETURN(const auto request, EntryRequest<v1::DeleteEntryRequest>(session));
  HONE_ASSIGN_OR_RETURN(const auto reply, session.client.DeleteEntry(request));
  const v1::Entry& entry = reply.entry();
  session.Print(reply, absl::StrCat("Deleted ", entry.id(), ": ", entry.problem(), " on ",
                                    DeviceOf(entry), ".\n"));
  return absl::OkStatus();
}

absl::Status CachePrune(const Session& session) {
  const Arguments& a = session.arguments;
  HONE_ASSIGN_OR_RETURN(auto request, FilterRequest<v1::PruneCacheRequest>(a));
  request.set_stale(a.stale);
  request.set_other_devices(a.other_devices);
  request.set_unfinished(a.unfinished);
  if (a.older_than) request.set_older_than_days(*a.older_than);
  request.set_dry_run(a.dry_run);
  HONE_ASSIGN_OR_RETURN(const auto reply, session.client.PruneCache(request));
  session.Print(reply, absl::StrCat(a.dry_run ? "Would remove " : "Removed ",
                                    Counted(reply.pruned(), "entry", "entries"), ".\n"));
  return absl::OkStatus();
}

absl::Status CacheMisses(const Session& session) {
  const Arguments& a = session.arguments;
  if (a.clear) {
    if (a.output || !(a.device + a.op + a.dtype).empty()) {
      return InvalidArgument("--clear forgets every miss, and takes no -o or filter");
    }
    HONE_ASSIGN_OR_RETURN(const auto reply, session.client.ClearMisses());
    session.Print(reply, "Forgot " + Counted(reply.cleared(), "miss", "misses") + ".\n");
    return absl::OkStatus();
  }
  HONE_ASSIGN_OR_RETURN(auto request, FilterRequest<v1::ListMissesRequest>(a));
  request.set_all(a.all);
  HONE_ASSIGN_OR_RETURN(const auto reply, session.client.ListMisses(request));
  if (!a.output) {
    session.Print(reply, reply.sweep_file());
    return absl::OkStatus();
  }
  HONE_RETURN_IF_ERROR(Save(a.output->name, reply.sweep_file()));
  Table table({">REQUESTS", "LAST", "DEVICE", "PROBLEM"});
  for (const v1::Miss& miss : reply.misses()) {
    table.Row({absl::StrCat(miss.requests()), FormatTime(miss.last_at()), DeviceOf(miss),
               miss.problem()});
  }
  session.Print(reply, reply.misses().empty() ? "No misses.\n" : table.ToString());
  return absl::OkStatus();
}

absl::Status CacheExport(const Session& session) {
  const Arguments& a = session.arguments;
  std::vector<std::string> paths = a.words;
  if (a.output) paths.push_back(a.output->name);
  if (paths.size() > 1) return InvalidArgument("export writes one file");
  if (!paths.empty()) HONE_RETURN_IF_ERROR(client::CheckWritable(paths[0]));
  HONE_ASSIGN_OR_RETURN(auto request, FilterRequest<v1::ExportCacheRequest>(a));
  HONE_ASSIGN_OR_RETURN(const auto format, ValueOf<v1::ExportFormat>("--format", a.format));
  request.set_format(format);
  request.set_entry_id(a.entry);
  HONE_ASSIGN_OR_RETURN(const client::ExportedFile file, session.client.ExportCache(request));
  if (paths.empty()) {
    std::cout << Printable(file.content);
    return absl::OkStatus();
  }
  HONE_RETURN_IF_ERROR(Save(paths[0], file.content));
  PrintWritten(session, paths[0], "entries", file.entries,
               Counted(file.entries, "entry", "entries"));
  return absl::OkStatus();
}

absl::Status CacheImport(const Session& session) {
  const Arguments& a = session.arguments;
  if (a.words.empty()) return InvalidArgument("name the files to import");
  std::vector<client::ImportFile> files;
  for (const std::string& path : a.words) {
    HONE_ASSIGN_OR_RETURN(std::string content, client::ReadFile(path, v1::kMaxImportBytes));
    files.push_back({ValidUtf8(path), std::move(content)});
  }
  HONE_ASSIGN_OR_RETURN(const auto reply, session.client.ImportCache(files, a.dry_run));
  session.Print(reply, absl::StrCat("Read ", Counted(reply.entries(), "entry", "entries"),
                                    a.dry_run ? ". Would add " : ". Added ",
                                    Counted(reply.new_entries(), "entry", "entries"), ", ",
                                    Counted(reply.new_trials(), "trial"), ", ",
                                    Counted(reply.new_verdicts(), "winner"), " and ",
                                    Counted(reply.new_pins(), "pin"), ".\n"));
  return absl::OkStatus();
}

absl::Status Report(const Session& session) {
  const std::string& path = session.arguments.output->name;
  HONE_RETURN_IF_ERROR(client::CheckWritable(path));
  HONE_ASSIGN_OR_RETURN(const auto request,
                        FilterRequest<v1::RenderReportRequest>(session.arguments));
  HONE_ASSIGN_OR_RETURN(const std::string page, session.client.RenderReport(request));
  HONE_RETURN_IF_ERROR(Save(path, page));
  PrintWritten(session, path, "bytes", page.size(), "the report");
  return absl::OkStatus();
}

}  // namespace hone::cli
