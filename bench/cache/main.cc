// Times start-up and lookups as the cache grows, and what the engine adds to a small call.

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <csignal>
#include <filesystem>
#include <functional>
#include <random>
#include <set>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "base/spawn.h"
#include "base/status.h"
#include "db/database.h"
#include "db/entry_tables.h"
#include "db/integrity_note.h"
#include "kernels/core/catalog.h"
#include "kernels/core/problem_text.h"
#include "kernels/discovery.h"
#include "server/engine/engine.h"
#include "tuner/cache_keys.h"

namespace hone {
namespace {

constexpr int kLookups = 1000;
constexpr int kTrialsAnEntry = 4;

double MedianMicroseconds(int runs, const std::function<bool(int)>& call) {
  std::vector<double> times;
  for (int i = 0; i < runs; ++i) {
    const absl::Time start = absl::Now();
    if (!call(i)) return NAN;
    times.push_back(absl::ToDoubleMicroseconds(absl::Now() - start));
  }
  std::ranges::sort(times);
  return times[times.size() / 2];
}

// From starting honed until it says that it listens, with its OpenCL drivers loaded.
double StartMilliseconds(const std::filesystem::path& file) {
  const std::string program = DefaultWorkerProgram().replace_filename("honed");
  const std::string address = absl::StrCat("unix:", file.string(), ".socket");
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) return NAN;
  const absl::Time start = absl::Now();
  pid_t pid = 0;
  const int error =
      Spawn({{program, "--cache", file, "--listen", address}, {{STDERR_FILENO, ends[1]}}}, pid);
  close(ends[1]);
  const absl::Cleanup stop = [&] {
    if (error == 0 && kill(pid, SIGTERM) == 0) waitpid(pid, nullptr, 0);
    close(ends[0]);
  };
  std::string log;
  for (char piece[4096]; !absl::StrContains(log, "listening on");) {
    const ssize_t size = read(ends[0], piece, sizeof piece);
    if (size <= 0) return NAN;
    log.append(piece, size);
  }
  return absl::ToDoubleMilliseconds(absl::Now() - start);
}

// Without its integrity note, the file is checked whole, as a copy from elsewhere would be.
double MedianStart(const std::filesystem::path& file, bool noted) {
  std::vector<double> times;
  for (int i = 0; i < 5; ++i) {
    if (!noted) db::IntegrityNote(file).Break();
    times.push_back(StartMilliseconds(file));
    if (std::isnan(times.back())) return NAN;
  }
  std::ranges::sort(times);
  return times[times.size() / 2];
}

// Distinct matmuls of one kind, which is the hardest case for the search for a nearest shape.
std::vector<Problem> RandomProblems(int count) {
  std::mt19937_64 random(1);
  const auto size = [&] {
    return std::lround(std::exp2(std::uniform_real_distribution(4.0, 13.0)(random)));
  };
  std::set<Shape> seen;
  std::vector<Problem> problems;
  while (std::ssize(problems) < count) {
    const Shape sizes = {size(), size(), size()};
    if (seen.insert(sizes).second)
      problems.push_back(*ParseProblem("matmul --shape " + FormatShape(sizes)));
  }
  return problems;
}

// In one transaction, since a commit for each would take minutes.
absl::Status Fill(db::Store& store, absl::Span<const Problem> problems, const DeviceInfo& device) {
  return store.database().Write([&](db::Connection& c) -> absl::Status {
    for (const Problem& problem : problems) {
      const Config config = DefaultConfig(problem, device);
      const db::Stamp stamp = StampOf(problem, config, device);
      const db::Subject subject = SubjectOf(problem, device);
      HONE_ASSIGN_OR_RETURN(const int64_t row, db::FindOrAddRow(c, subject));
      for (int i = 0; i < kTrialsAnEntry; ++i) {
        HONE_RETURN_IF_ERROR(db::AddTrial(
            c, row,
            {.id = absl::StrCat(i), .config = config.ToString(), .stamp = stamp, .kernel_us = 1}));
      }
      HONE_RETURN_IF_ERROR(db::AddVerdict(
          c, row, {.id = "0", .config = config.ToString(), .stamp = stamp, .kernel_us = 1}));
      HONE_RETURN_IF_ERROR(db::Publish(c, row, subject.key));
    }
    return absl::OkStatus();
  });
}

absl::Status TimeLookups(const std::filesystem::path& file, int count, const DeviceInfo& device) {
  const std::vector<Problem> problems = RandomProblems(count + kLookups);
  {
    HONE_ASSIGN_OR_RETURN(const auto store, db::Store::Open(file));
    HONE_RETURN_IF_ERROR(Fill(*store, absl::MakeConstSpan(problems).first(count), device));
  }
  const double first_start = MedianStart(file, false);
  const double restart = MedianStart(file, true);
  HONE_ASSIGN_OR_RETURN(const auto engine, Engine::Open({.cache_file = file}));
  HONE_ASSIGN_OR_RETURN(const auto store, db::Store::Open(file));
  const auto cached = [&](int i) -> const Problem& {
    return problems[int64_t{i} * count / kLookups];
  };
  const auto absent = [&](int i) -> const Problem& { return problems[count + i]; };
  const auto key = [&](const Problem& p) {
    return db::Key{device.Model(), p.key().kind, p.key().sizes};
  };
  const Request request = {.device = device.id};
  absl::PrintF(
      "%8d %8.0f %15.0f %11.0f %9.1f %11.1f %10.1f %9.1f\n", count,
      std::filesystem::file_size(file) / 1e6, first_start, restart,
      MedianMicroseconds(kLookups, [&](int i) { return store->Find(key(cached(i))).ok(); }),
      MedianMicroseconds(kLookups, [&](int i) { return store->Nearest(key(absent(i)), 4).ok(); }),
      MedianMicroseconds(kLookups, [&](int i) { return engine->Explain(cached(i), request).ok(); }),
      MedianMicroseconds(kLookups,
                         [&](int i) { return engine->Explain(absent(i), request).ok(); }));
  return absl::OkStatus();
}

absl::Status TimeSmallCall(const std::filesystem::path& file) {
  HONE_ASSIGN_OR_RETURN(const auto engine, Engine::Open({.cache_file = file}));
  HONE_ASSIGN_OR_RETURN(const Problem problem, ParseProblem("softmax --shape 1x16"));
  const Bytes input(problem.outputs()[0].bytes());
  Bytes output = input;
  const Request request = {.device = "cpu", .tune = TuneMode::kNever};
  absl::PrintF("\nExecute of softmax 1x16, whole: %.1f us\n", MedianMicroseconds(100'000, [&](int) {
                 return engine
                     ->Execute(problem, request, {input}, [&](int64_t) { return output.data(); })
                     .ok();
               }));
  return absl::OkStatus();
}

absl::Status Run() {
  const std::filesystem::path folder =
      std::filesystem::temp_directory_path() / absl::StrCat("hone-bench-cache-", getpid());
  const absl::Cleanup remove = [&] { std::filesystem::remove_all(folder); };
  HONE_ASSIGN_OR_RETURN(const auto cpu, OpenDevice("cpu", {}));
  absl::PrintF(
      "problems  file MB  first start ms  restart ms  exact us  nearest us  choose us  miss us\n");
  for (const int count : {10'000, 100'000}) {
    HONE_RETURN_IF_ERROR(TimeLookups(folder / absl::StrCat(count), count, cpu->info()));
  }
  return TimeSmallCall(folder / "small");
}

}  // namespace
}  // namespace hone

int main() {
  const absl::Status status = hone::Run();
  if (!status.ok()) absl::FPrintF(stderr, "hone-bench-cache: %s\n", status.message());
  return status.ok() ? 0 : 1;
}
