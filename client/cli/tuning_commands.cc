#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "base/status.h"
#include "base/utf8.h"
#include "client/cli/commands.h"
#include "client/cli/interrupts.h"
#include "client/cli/kernel_upload.h"
#include "client/cli/session.h"
#include "client/cli/stated_problem.h"
#include "client/cli/table.h"
#include "client/files.h"
#include "proto/limits.h"

namespace hone::cli {
namespace {

// One line, redrawn in place on standard error if that is a terminal, and wiped at the end.
class ProgressBar {
 public:
  ~ProgressBar() {
    if (visible_) std::fputs("\r\033[K", stderr);
  }

  // `detail` is cut to fit the terminal.
  void Show(double fraction, absl::string_view detail) const {
    if (!visible_) return;
    constexpr int kCells = 20;
    const int percent = static_cast<int>(100 * std::clamp(fraction, 0.0, 1.0));
    const std::string line = absl::StrFormat(
        "[%-*s] %3d%%  %s", kCells, std::string(percent * kCells / 100, '#'), percent, detail);
    winsize size = {};
    ioctl(STDERR_FILENO, TIOCGWINSZ, &size);
    // A line that wrapped could not be redrawn.
    absl::FPrintF(stderr, "\r%s\033[K",
                  Printable(line).substr(0, (size.ws_col > 0 ? size.ws_col : 80) - 1));
  }

  bool visible() const { return visible_; }

 private:
  const bool visible_ =
      isatty(STDERR_FILENO) && absl::NullSafeStringView(std::getenv("TERM")) != "dumb";
};

absl::StatusOr<v1::Budget> StatedBudget(const Arguments& a) {
  v1::Budget budget;
  HONE_ASSIGN_OR_RETURN(const auto effort, ValueOf<v1::Effort>("--effort", a.effort));
  budget.set_effort(effort);
  if (a.trials) budget.set_trials(*a.trials);
  if (a.seconds) budget.set_seconds(*a.seconds);
  budget.mutable_families()->Assign(a.families.begin(), a.families.end());
  budget.set_search(a.search);
  budget.set_seed(a.seed);
  budget.set_force(a.force);
  return budget;
}

absl::StatusOr<v1::Sweep> StatedSweep(const Arguments& a) {
  if (a.words.size() != 1) return InvalidArgument("sweep takes one CSV file");
  if (absl::EndsWithIgnoreCase(a.words[0], ".onnx")) {
    return InvalidArgument(a.words[0], " is a model, not a sweep file; make one with `hone-onnx ",
                           a.words[0], " -o shapes.csv`");
  }
  v1::Sweep sweep;
  HONE_ASSIGN_OR_RETURN(*sweep.mutable_content(),
                        client::ReadFile(a.words[0], v1::kMaxSweepFileBytes));
  sweep.set_name(ValidUtf8(a.words[0]));
  sweep.set_device(a.device);
  sweep.set_shard_index(a.shard.index);
  sweep.set_shard_count(a.shard.count);
  return sweep;
}

absl::StatusOr<int64_t> StatedJob(const Arguments& a) {
  int64_t id = 0;
  if (a.words.size() == 1 && absl::SimpleAtoi(a.words[0], &id)) return id;
  return InvalidArgument("give one job's number, from `hone jobs`");
}

absl::StatusOr<v1::TuneResult> TuneWithProgress(const Session& session,
                                                const v1::TuneRequest& request) {
  const ProgressBar bar;
  bar.Show(0, "starting");
  return session.client.Tune(request, [&](const v1::TuneProgress& progress) {
    bar.Show(progress.fraction(), absl::StrCat(Counted(progress.trials(), "trial"), ", best ",
                                               FormatMicroseconds(progress.best_us())));
    return true;
  });
}

std::string FailuresText(const v1::TuneResult& result) {
  constexpr int kShown = 8;
  std::string text = result.failure_groups().empty() ? "" : "\nFailures:\n";
  for (int i = 0; i < std::min(result.failure_groups_size(), kShown); ++i) {
    const v1::FailureGroup& group = result.failure_groups(i);
    absl::StrAppend(&text, "  ", group.count(), " like ", group.config(), "\n    ", group.reason(),
                    "\n");
  }
  if (result.failure_groups_size() > kShown)
    text += "  and more, which `hone cache show --all` lists\n";
  return text;
}

std::string StateOf(const v1::Task& task) {
  return absl::StrCat(WordOf(task.state()), task.noisy() ? ",noisy" : "",
                      task.error().empty() ? "" : ": ", task.error());
}

std::string TaskTable(const google::protobuf::RepeatedPtrField<v1::Task>& tasks) {
  const bool named = std::ranges::any_of(tasks, [](auto& task) { return !task.name().empty(); });
  Table table({">LINE", named ? "NAME" : "", "PROBLEM", "DEVICE", ">DEFAULT", ">TUNED", ">SPEED-UP",
               ">TRIALS", "STATE"});
  double log_sum = 0;
  int timed = 0;
  for (const v1::Task& task : tasks) {
    table.Row({task.line() > 0 ? absl::StrCat(task.line()) : "-", task.name(), task.problem(),
               task.device(), FormatMicroseconds(task.default_us()),
               FormatMicroseconds(task.kernel_us()),
               FormatSpeedup(task.default_us(), task.kernel_us()), absl::StrCat(task.trials()),
               StateOf(task)});
    if (task.default_us() > 0 && task.kernel_us() > 0) {
      log_sum += std::log(task.default_us() / task.kernel_us());
      ++timed;
    }
  }
  if (timed < 2) return table.ToString();
  return absl::StrCat(table.ToString(),
                      "\nGeometric mean speed-up: ", FormatSpeedup(std::exp(log_sum / timed), 1),
                      "\n");
}

std::string TimeLeft(const v1::Job& job) {
  const bool known = job.state() == v1::JOB_STATE_RUNNING && job.has_seconds_left();
  return known ? FormatSeconds(job.seconds_left()) : "-";
}

absl::StatusOr<v1::WatchJobResponse> WatchWithProgress(const Session& session, int64_t id) {
  const ProgressBar bar;
  v1::WatchJobRequest request;
  request.set_id(id);
  bool announced = false;
  return session.client.FollowJob(request, [&](const v1::WatchJobResponse& news) {
    const v1::Job& job = news.job();
    const auto count = [&](int64_t done) {
      return absl::StrCat(done, "/", job.tasks(), " problems");
    };
    const std::string left = TimeLeft(job) == "-" ? "" : ", " + TimeLeft(job) + " left";
    bar.Show(
        job.fraction(),
        absl::StrCat(count(job.tasks_done()), job.state() == v1::JOB_STATE_QUEUED ? ", queued" : "",
                     left, job.current_problem().empty() ? "" : ": ", job.current_problem()));
    if (bar.visible()) return true;
    // A log of an overnight sweep gets a line as it starts, and one as each problem ends.
    int64_t done = job.tasks_done() - news.ended_size();
    if (!job.current_problem().empty() && !announced && news.ended().empty()) Note(count(done));
    announced = announced || !job.current_problem().empty();
    for (const v1::Task& task : news.ended())
      Note(count(++done), left, ": ", task.problem(), ": ", StateOf(task));
    return true;
  });
}

absl::Status Follow(const Session& session, int64_t id) {
  if (!session.is_private) {
    SetPartingNote(absl::StrCat("The job goes on; `",
                                session.Suggest(absl::StrCat("jobs cancel ", id)), "` stops it."));
  }
  HONE_ASSIGN_OR_RETURN(const auto end, WatchWithProgress(session, id));
  session.Print(end, TaskTable(end.tasks()));
  if (const int noisy = std::ranges::count(end.tasks(), true, &v1::Task::noisy)) {
    Note("other work disturbed the timings of ", Counted(noisy, "problem"),
         "; sweep again on a quiet machine");
  }
  const v1::Job& job = end.job();
  if (job.state() == v1::JOB_STATE_DONE) return absl::OkStatus();
  return Aborted("job ", id, job.state() == v1::JOB_STATE_CANCELLED ? " was cancelled" : " failed",
                 job.error().empty() ? "" : ": ", job.error());
}

absl::Status CheckSweep(const Session& session, const v1::Sweep& sweep) {
  v1::CheckSweepRequest request;
  *request.mutable_sweep() = sweep;
  HONE_ASSIGN_OR_RETURN(const auto reply, session.client.CheckSweep(request));
  session.Print(reply, TaskTable(reply.tasks()));
  const int untuned = std::ranges::count(reply.tasks(), v1::TASK_STATE_PENDING, &v1::Task::state);
  if (untuned == 0) return absl::OkStatus();
  return FailedPrecondition(sweep.name(), ": ", untuned, " of ", Counted(reply.tasks_size(), "row"),
                            untuned == 1 ? " is" : " are", " not tuned");
}

}  // namespace

absl::Status Tune(const Session& session) {
  HONE_ASSIGN_OR_RETURN(auto request, ProblemRequest<v1::TuneRequest>(session));
  HONE_ASSIGN_OR_RETURN(*request.mutable_budget(), StatedBudget(session.arguments));
  SetPartingNote("Finished trials are saved.");
  HONE_ASSIGN_OR_RETURN(const v1::TuneResult result, TuneWithProgress(session, request));

  std::string trials = absl::StrCat(result.trials());
  if (result.failures() > 0) absl::StrAppend(&trials, " (", result.failures(), " failed)");
  Table table;
  table.Row({"device", result.device()})
      .Row({"config", result.config()})
      .Row({"default", FormatMicroseconds(result.default_us())})
      .Row({"tuned", FormatMicroseconds(result.kernel_us())})
      .Row({"speed-up", FormatSpeedup(result.default_us(), result.kernel_us())})
      .Row({"trials", trials})
      .Row({"entry", result.entry_id()});
  if (!result.checked_against().empty())
    table.Row({"checked", "against " + result.checked_against()});
  session.Print(result, table.ToString() + FailuresText(result));
  if (result.noisy())
    Note("noisy: other work disturbed the timings; tune again on a quiet machine");
  if (!result.pinned_config().empty() && result.pinned_config() != result.config()) {
    Note(result.pinned_config(),
         " is pinned, so it serves if it passes its check; undo that with `",
         session.Suggest("cache unpin " + result.entry_id()), "`");
  }
  return absl::OkStatus();
}

absl::Status Sweep(const Session& session) {
  const Arguments& a = session.arguments;
  v1::StartSweepRequest request;
  HONE_ASSIGN_OR_RETURN(*request.mutable_sweep(), StatedSweep(a));
  HONE_ASSIGN_OR_RETURN(*request.mutable_budget(), StatedBudget(a));
  HONE_RETURN_IF_ERROR(UploadKernels(session, a.words[0], *request.mutable_sweep()));
  if (a.check) return CheckSweep(session, request.sweep());
  if (a.detach && session.is_private) {
    return InvalidArgument("--detach needs --server, since a private daemon ends with the command");
  }
  HONE_ASSIGN_OR_RETURN(const auto reply, session.client.StartSweep(request));
  const int64_t id = reply.job().id();
  SetPartingNote("Finished trials are saved; run the sweep again to resume.");
  if (!a.detach) return Follow(session, id);
  session.Print(reply, absl::StrCat("Started job ", id, ". Follow it with: ",
                                    session.Suggest(absl::StrCat("jobs watch ", id)), "\n"));
  return absl::OkStatus();
}

absl::Status JobsList(const Session& session) {
  v1::ListJobsRequest request;
  request.set_limit(std::min<int64_t>(session.arguments.limit.value_or(0), INT32_MAX));
  HONE_ASSIGN_OR_RETURN(const auto reply, session.client.ListJobs(request));
  Table table({">ID", "KIND", "STATE", "DEVICE", ">DONE", ">LEFT", "WHAT"});
  for (const v1::Job& job : reply.jobs()) {
    table.Row({absl::StrCat(job.id()), WordOf(job.kind()), WordOf(job.state()), job.device(),
               absl::StrCat(job.tasks_done(), "/", job.tasks()), TimeLeft(job),
               absl::StrCat(job.label(), job.error().empty() ? "" : ": ", job.error())});
  }
  session.Print(reply, reply.jobs().empty() ? "No jobs.\n" : table.ToString());
  return absl::OkStatus();
}

absl::Status JobsWatch(const Session& session) {
  HONE_ASSIGN_OR_RETURN(const int64_t id, StatedJob(session.arguments));
  return Follow(session, id);
}

absl::Status JobsCancel(const Session& session) {
  HONE_ASSIGN_OR_RETURN(const int64_t id, StatedJob(session.arguments));
  v1::CancelJobRequest request;
  request.set_id(id);
  HONE_ASSIGN_OR_RETURN(const auto reply, session.client.CancelJob(request));
  session.Print(reply, absl::StrCat("Cancelled job ", id, ". Its finished trials are kept.\n"));
  return absl::OkStatus();
}

}  // namespace hone::cli
