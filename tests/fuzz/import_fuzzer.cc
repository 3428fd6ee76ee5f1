// The input is an exported cache. It is imported into a cache that holds kHeld.

#include <tuple>

#include "absl/strings/str_cat.h"
#include "base/utf8.h"
#include "db/exchange.h"
#include "server/engine/cache/import_checks.h"
#include "tests/fuzz/property.h"

namespace hone::fuzz {
namespace {

// The seeds share its entry and its ids, so that mutations meet conflicts.
constexpr absl::string_view kHeld = R"({"format":"hone-cache","version":1,"entries":[
{"model":"m","kind":"softmax f32","sizes":[2,8,1],"device_name":"M","problem":"softmax --shape 2x8",
 "pin":{"config":"rows:a=1","at":"2026-01-01T00:00:00Z"},
 "verdicts":[{"id":"v1","at":"2026-01-01T00:00:00Z","replaces":[],"config":"rows:a=1","driver":"d",
   "digest":"x","kernel_us":2,"default_config":"rows:a=2","default_us":3,"budget":"rapid"}],
 "trials":[{"id":"t1","at":"2026-01-01T00:00:00Z","config":"rows:a=1","driver":"d","digest":"x",
   "purpose":"search","outcome":"ok","reason":"","kernel_us":2,"seconds":1}]}],
"peaks":[{"model":"m","dtype":"f32","bytes_per_second":1,"flops":1}]})";

absl::StatusOr<db::ImportCounts> Merge(db::Store& store, absl::string_view text,
                                       bool dry_run = false) {
  return db::Import(store, {{"in.json", text}}, ImportChecksOfThisBuild(), dry_run);
}

std::unique_ptr<db::Store> StoreOf(const std::string& name,
                                   std::initializer_list<absl::string_view> files) {
  std::filesystem::remove_all(Scratch() / name);
  auto store = Must(db::Store::Open(Scratch() / name / "cache.db"), "a new cache opens");
  for (const absl::string_view text : files) Must(Merge(*store, text), "a good file imports");
  return store;
}

std::string Contents(const db::Store& store) {
  std::string text;
  const auto append = [&](absl::string_view piece) {
    absl::StrAppend(&text, piece);
    return absl::OkStatus();
  };
  Must(db::Export(store, {}, append), "a cache exports");
  return text;
}

auto News(const db::ImportCounts& c) {
  return std::tuple(c.new_entries, c.new_trials, c.new_verdicts, c.new_pins);
}

void CheckAccepted(db::Store& store, absl::string_view text, const db::ImportCounts& foreseen) {
  Require(News(Must(Merge(store, text), "a dry run foresees success")) == News(foreseen),
          "a dry run foresees the counts");
  const std::string merged = Contents(store);
  Require(News(Must(Merge(store, text), "a file imports twice")) == News({}) &&
              Contents(store) == merged,
          "a second import adds nothing");
  Require(Contents(*StoreOf("other", {text, kHeld})) == merged, "order does not matter");
  Require(Contents(*StoreOf("other", {merged})) == merged, "an export imports whole");
  Must(db::ExportT4(store, {}, [](absl::string_view) { return absl::OkStatus(); }),
       "a cache exports its trials");
  for (const db::Entry& entry : Must(store.List({}, 100), "a cache lists").entries) {
    Require(Must(store.Nearest(entry.subject.key, 4), "entries have neighbours").size() > 0,
            "a listed entry is in the index of shapes");
  }
}

void CheckImport(absl::string_view text) {
  static std::unique_ptr<db::Store> store = StoreOf("held", {kHeld});
  static const std::string before = Contents(*store);

  const absl::StatusOr<db::ImportCounts> dry = Merge(*store, text, true);
  if (!dry.ok()) {
    const absl::string_view message = dry.status().message();
    RequireRefusal(dry.status(), "in.json");
    Require(ValidUtf8(message) == message, "an error is UTF-8", message);
    Require(Merge(*store, text).status() == dry.status(), "a dry run foresees the error");
  }
  Require(Contents(*store) == before, "a dry run or a refused import changes nothing");
  if (!dry.ok()) return;
  CheckAccepted(*store, text, *dry);
  store = nullptr;
  store = StoreOf("held", {kHeld});
}

}  // namespace
}  // namespace hone::fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  hone::fuzz::CheckImport(hone::fuzz::TextOf(data, size));
  return 0;
}
