#include <nlohmann/json.hpp>
#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "db/database.h"
#include "db/entry_tables.h"
#include "db/exchange.h"

namespace hone::db {
namespace {

using Json = nlohmann::ordered_json;

std::string Dump(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

std::string TimeText(absl::Time time) {
  return absl::FormatTime("%Y-%m-%dT%H:%M:%E6SZ", time, absl::UTCTimeZone());
}

// Writes the items of an array one a line, and hands them on in pieces of a useful size.
class Lines {
 public:
  explicit Lines(const Sink& write) : write_(write) {}

  void Text(absl::string_view text) {
    absl::StrAppend(&pending_, text);
    separator_ = "\n";
  }
  absl::Status Item(const Json& item) {
    absl::StrAppend(&pending_, std::exchange(separator_, ",\n"), Dump(item));
    return pending_.size() < (64 << 10) ? absl::OkStatus() : Flush();
  }
  absl::Status Flush() { return write_(std::exchange(pending_, {})); }

 private:
  const Sink& write_;
  std::string pending_;
  const char* separator_ = "";
};

using VisitEntry =
    absl::FunctionRef<absl::Status(int64_t row, const Entry&, const std::vector<Trial>&)>;

// Visits each entry that matches, finished or not, with the trials that others can use.
absl::Status VisitEntries(Connection& connection, Filter filter, VisitEntry visit) {
  filter.unfinished = true;
  return VisitRows(connection, filter, {}, [&](int64_t row) -> absl::StatusOr<bool> {
    HONE_ASSIGN_OR_RETURN(const Entry entry, ReadEntry(connection, row));
    HONE_ASSIGN_OR_RETURN(std::vector<Trial> trials, ReadTrials(connection, row));
    // A check holds for this machine alone.
    std::erase_if(trials, [](const Trial& trial) { return trial.purpose == Purpose::kCheck; });
    HONE_RETURN_IF_ERROR(visit(row, entry, trials));
    return true;
  });
}

Json EntryJson(const Entry& entry, const std::vector<Verdict>& verdicts,
               const std::vector<Trial>& trials) {
  Json json;
  json["model"] = entry.subject.key.model;
  json["kind"] = entry.subject.key.kind;
  json["sizes"] = entry.subject.key.sizes;
  json["device_name"] = entry.subject.device_name;
  json["problem"] = entry.subject.problem;
  if (!entry.subject.name.empty()) json["name"] = entry.subject.name;
  if (entry.pin) json["pin"] = {{"config", entry.pin->config}, {"at", TimeText(entry.pin->at)}};
  json["verdicts"] = Json::array();
  for (const Verdict& v : verdicts) {
    json["verdicts"].push_back({{"id", v.id},
                                {"at", TimeText(v.at)},
                                {"replaces", v.replaces},
                                {"config", v.config},
                                {"driver", v.stamp.driver},
                                {"digest", v.stamp.digest},
                                {"kernel_us", v.kernel_us},
                                {"default_config", v.default_config},
                                {"default_us", v.default_us},
                                {"budget", v.budget}});
    if (v.noisy) json["verdicts"].back()["noisy"] = true;
  }
  json["trials"] = Json::array();
  for (const Trial& t : trials) {
    json["trials"].push_back({{"id", t.id},
                              {"at", TimeText(t.at)},
                              {"config", t.config},
                              {"driver", t.stamp.driver},
                              {"digest", t.stamp.digest},
                              {"purpose", std::string(NameOf(t.purpose))},
                              {"outcome", std::string(NameOf(t.outcome))},
                              {"reason", t.reason},
                              {"kernel_us", t.kernel_us},
                              {"seconds", t.seconds}});
    if (t.noisy) json["trials"].back()["noisy"] = true;
  }
  return json;
}

const char* T4Invalidity(Outcome outcome) {
  switch (outcome) {
    case Outcome::kOk:
      return "correct";
    case Outcome::kBuildFailed:
      return "compile";
    case Outcome::kTimedOut:
      return "timeout";
    case Outcome::kWrong:
      return "correctness";
    default:
      return "runtime";
  }
}

Json T4Configuration(absl::string_view config) {
  using Halves = std::pair<std::string, std::string>;
  const Halves parts = absl::StrSplit(config, absl::MaxSplits(':', 1));
  Json json = {{"family", parts.first}};
  for (const absl::string_view setting : absl::StrSplit(parts.second, ',', absl::SkipEmpty())) {
    const Halves halves = absl::StrSplit(setting, '=');
    const Json number = Json::parse(halves.second, nullptr, /*allow_exceptions=*/false);
    json[halves.first] = number.is_number() ? number : Json(halves.second);
  }
  return json;
}

Json T4Result(const Subject& subject, const Trial& trial) {
  const bool ok = trial.outcome == Outcome::kOk;
  const double milliseconds = trial.kernel_us / 1000;
  Json json = {{"timestamp", TimeText(trial.at)},
               {"configuration", T4Configuration(trial.config)},
               {"objectives", Json::array({"time"})},
               {"times", {{"runtimes", Json::array()}}},
               {"invalidity", T4Invalidity(trial.outcome)},
               {"correctness", ok ? 1 : 0},
               {"measurements", Json::array()},
               {"device", subject.device_name},
               {"problem", subject.problem}};
  if (ok) {
    json["times"]["runtimes"].push_back(milliseconds);
    json["measurements"].push_back({{"name", "time"}, {"value", milliseconds}, {"unit", "ms"}});
  }
  return json;
}

}  // namespace

absl::StatusOr<int64_t> Export(const Store& store, const Filter& filter, const Sink& write) {
  return store.database().Read([&](Connection& c) -> absl::StatusOr<int64_t> {
    Lines lines(write);
    lines.Text(absl::StrCat(R"({"format":")", kExportFormat, R"(","version":)", kExportVersion,
                            R"(,"entries":[)"));
    int64_t count = 0;
    std::set<std::string> models;
    const auto write_entry = [&](int64_t row, const Entry& entry, const auto& trials) {
      HONE_ASSIGN_OR_RETURN(const std::vector<Verdict> verdicts, ReadVerdicts(c, row));
      if (!entry.pin && verdicts.empty() && trials.empty()) return absl::OkStatus();
      ++count;
      models.insert(entry.subject.key.model);
      return lines.Item(EntryJson(entry, verdicts, trials));
    };
    HONE_RETURN_IF_ERROR(VisitEntries(c, filter, write_entry));
    lines.Text("\n],\"peaks\":[");
    HONE_ASSIGN_OR_RETURN(const std::vector<Peak> peaks, ReadPeaks(c));
    for (const Peak& peak : peaks) {
      if (!models.contains(peak.model)) continue;
      HONE_RETURN_IF_ERROR(lines.Item({{"model", peak.model},
                                       {"dtype", peak.dtype},
                                       {"bytes_per_second", peak.bytes_per_second},
                                       {"flops", peak.flops}}));
    }
    lines.Text("\n]}\n");
    HONE_RETURN_IF_ERROR(lines.Flush());
    return count;
  });
}

absl::StatusOr<int64_t> ExportT4(const Store& store, const Filter& filter, const Sink& write) {
  return store.database().Read([&](Connection& c) -> absl::StatusOr<int64_t> {
    Lines lines(write);
    lines.Text(R"({"schema_version":"1.0.0","metadata":{"timeunit":"milliseconds"},"results":[)");
    int64_t count = 0;
    HONE_RETURN_IF_ERROR(
        VisitEntries(c, filter, [&](int64_t, const Entry& entry, const auto& trials) {
          count += !trials.empty();
          for (const Trial& trial : trials) {
            HONE_RETURN_IF_ERROR(lines.Item(T4Result(entry.subject, trial)));
          }
          return absl::OkStatus();
        }));
    lines.Text("\n]}\n");
    HONE_RETURN_IF_ERROR(lines.Flush());
    return count;
  });
}

}  // namespace hone::db
