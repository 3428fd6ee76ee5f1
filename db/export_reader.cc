#include "db/export_reader.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "absl/strings/ascii.h"
#include "base/status.h"

namespace hone::db {
namespace {

using Parsed = nlohmann::json;

// Far above the format's own depth, and far below what would exhaust the stack.
constexpr int kMaxDepth = 32;
constexpr size_t kMaxText = 64 << 10;

// One value of the file. A reading that fails gives a harmless value and keeps the first fault.
class Node {
 public:
  Node(const Parsed& json, std::string path, absl::Status& fault)
      : json_(json), path_(std::move(path)), fault_(fault) {}

  bool Has(const char* name) const { return json_.contains(name) && !json_[name].is_null(); }

  Node operator[](const char* name) const {
    static const Parsed kMissing;
    Expect(json_.is_object(), "an object");
    return {Has(name) ? json_[name] : kMissing, absl::StrCat(path_, path_.empty() ? "" : ".", name),
            fault_};
  }

  template <typename Read>
  auto Each(Read read) const {
    std::vector<std::invoke_result_t<Read, const Node&>> items;
    if (!Expect(json_.is_array(), "an array")) return items;
    for (size_t i = 0; i < json_.size() && fault_.ok(); ++i) {
      items.push_back(std::invoke(read, Node(json_[i], absl::StrCat(path_, "[", i, "]"), fault_)));
    }
    return items;
  }

  std::string Text() const {
    if (!Expect(json_.is_string(), "a string")) return "";
    const auto& text = json_.get_ref<const std::string&>();
    return Expect(text.size() <= kMaxText, "shorter than 64 KiB") ? text : "";
  }

  std::string Name() const {
    std::string text = Text();
    Expect(!text.empty() && std::ranges::none_of(text, absl::ascii_iscntrl), "one line of text");
    return text;
  }

  std::string Id() const {
    std::string text = Text();
    Expect(!text.empty() && std::ranges::all_of(text, absl::ascii_isgraph), "an id");
    return text;
  }

  // False if it is missing.
  bool Flag() const {
    return Expect(json_.is_null() || json_.is_boolean(), "true or false") && json_ == true;
  }

  double Amount() const {
    const bool valid = json_.is_number() && json_.get<double>() >= 0;
    return Expect(valid, "a number that is not negative") ? json_.get<double>() : 0;
  }

  int64_t Size() const {
    const bool valid = json_.is_number_integer() && json_.get<int64_t>() >= 0;
    return Expect(valid, "a whole number that is not negative") ? json_.get<int64_t>() : 0;
  }

  absl::Time Time() const {
    absl::Time time;
    const bool valid = absl::ParseTime(absl::RFC3339_full, Text(), &time, nullptr) &&
                       time >= absl::UnixEpoch() &&
                       time < absl::FromCivil(absl::CivilYear(10'000), absl::UTCTimeZone());
    return Expect(valid, "an RFC 3339 time") ? absl::FromUnixMicros(absl::ToUnixMicros(time))
                                             : absl::UnixEpoch();
  }

  template <typename Enum>
  Enum OneOf(std::optional<Enum> (*named)(absl::string_view)) const {
    const std::optional<Enum> value = named(Text());
    Expect(value.has_value(), "a word that this hone knows");
    return value.value_or(Enum());
  }

  std::string Config(const ImportChecks& checks) const {
    std::string config = Name();
    if (fault_.ok()) Require(checks.config(config));
    return config;
  }

  bool Expect(bool holds, absl::string_view what) const {
    if (!holds && fault_.ok()) {
      fault_ =
          InvalidArgument(path_, json_.is_null() ? " is missing; it must be " : " must be ", what);
    }
    return holds;
  }

  void Require(const absl::Status& status) const {
    if (status.ok()) return;
    fault_.Update(InvalidArgument(path_, ": ", status.message()));
  }

 private:
  const Parsed& json_;
  const std::string path_;
  absl::Status& fault_;
};

Trial TrialAt(const Node& node, const ImportChecks& checks) {
  return {.id = node["id"].Id(),
          .at = node["at"].Time(),
          .config = node["config"].Config(checks),
          .stamp = {node["driver"].Text(), node["digest"].Text()},
          .purpose = node["purpose"].OneOf(PurposeNamed),
          .outcome = node["outcome"].OneOf(OutcomeNamed),
          .reason = node["reason"].Text(),
          .kernel_us = node["kernel_us"].Amount(),
          .seconds = node["seconds"].Amount(),
          .imported = true,
          .noisy = node["noisy"].Flag()};
}

Verdict VerdictAt(const Node& node, const ImportChecks& checks) {
  return {.id = node["id"].Id(),
          .at = node["at"].Time(),
          .replaces = node["replaces"].Each(&Node::Id),
          .config = node["config"].Config(checks),
          .stamp = {node["driver"].Text(), node["digest"].Text()},
          .kernel_us = node["kernel_us"].Amount(),
          .default_config = node["default_config"].Text(),
          .default_us = node["default_us"].Amount(),
          .budget = node["budget"].Text(),
          .noisy = node["noisy"].Flag()};
}

ExportedEntry EntryAt(const Node& node, const ImportChecks& checks) {
  ExportedEntry entry;
  entry.subject = {{node["model"].Name(), node["kind"].Name(), node["sizes"].Each(&Node::Size)},
                   node["device_name"].Text(),
                   node["problem"].Name()};
  if (node.Has("name")) entry.subject.name = node["name"].Text();
  node.Require(checks.subject(entry.subject));
  if (node.Has("pin")) entry.pin = {node["pin"]["config"].Config(checks), node["pin"]["at"].Time()};
  entry.verdicts = node["verdicts"].Each([&](const Node& v) { return VerdictAt(v, checks); });
  entry.trials = node["trials"].Each([&](const Node& t) { return TrialAt(t, checks); });
  return entry;
}

Peak PeakAt(const Node& node) {
  return {node["model"].Name(), node["dtype"].Name(), node["bytes_per_second"].Amount(),
          node["flops"].Amount()};
}

absl::Status CheckFormat(const Parsed& root) {
  if (!root.contains("format") || root["format"] != kExportFormat) {
    return InvalidArgument(
        root.contains("results")
            ? "it holds T4 results; only hone's own export format can be imported"
            : "it is not a hone cache export");
  }
  absl::Status fault;
  const int64_t version = Node(root, "", fault)["version"].Size();
  if (!fault.ok() || version == kExportVersion) return fault;
  return InvalidArgument("its format is version ", version, ", and this hone reads version ",
                         kExportVersion);
}

struct TooDeep {};

}  // namespace

absl::StatusOr<Exported> ReadExport(absl::string_view text, const ImportChecks& checks) {
  Exported exported;
  absl::Status fault;
  bool in_entries = false;
  // Each entry is converted and dropped as it ends: the whole tree would be ten times the file.
  const auto convert = [&](int depth, Parsed::parse_event_t event, Parsed& value) {
    if (depth > kMaxDepth) throw TooDeep();
    if (depth == 1 && event == Parsed::parse_event_t::key) in_entries = value == "entries";
    if (depth != 2 || !in_entries || event != Parsed::parse_event_t::object_end) return true;
    if (fault.ok()) {
      const Node node(value, absl::StrCat("entries[", exported.entries.size(), "]"), fault);
      exported.entries.push_back(EntryAt(node, checks));
    }
    return false;
  };

  Parsed root;
  try {
    root = Parsed::parse(text.begin(), text.end(), convert);
  } catch (const Parsed::exception& error) {
    const absl::string_view what = error.what();
    return InvalidArgument("it is not JSON: ", what.substr(what.find(' ') + 1, 200));
  } catch (const TooDeep&) {
    return InvalidArgument("it is nested too deeply to be a hone cache export");
  }
  HONE_RETURN_IF_ERROR(CheckFormat(root));
  const Node top(root, "", fault);
  top["entries"].Each(
      [&](const Node&) { return top["entries"].Expect(false, "an array of objects"); });
  if (top.Has("peaks")) exported.peaks = top["peaks"].Each(PeakAt);
  HONE_RETURN_IF_ERROR(fault);
  return exported;
}

}  // namespace hone::db
