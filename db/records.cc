#include "db/records.h"

#include <algorithm>
#include <array>
#include <tuple>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/time/clock.h"

namespace hone::db {
namespace {

constexpr std::array<absl::string_view, 6> kOutcomes = {"ok",      "build_failed", "launch_failed",
                                                        "crashed", "timed_out",    "wrong"};
constexpr std::array<absl::string_view, 3> kPurposes = {"search", "retiming", "check"};

template <typename Enum, size_t N>
std::optional<Enum> Named(const std::array<absl::string_view, N>& names, absl::string_view name) {
  const auto found = std::find(names.begin(), names.end(), name);
  if (found == names.end()) return std::nullopt;
  return static_cast<Enum>(found - names.begin());
}

}  // namespace

// FNV-1a: ids are stored, so the hash cannot be one that a library is free to change.
std::string Key::Id() const {
  uint64_t hash = 0xcbf29ce484222325;
  for (const unsigned char c : absl::StrCat(absl::StrJoin(sizes, "x"), "\n", kind, "\n", model)) {
    hash = (hash ^ c) * 0x100000001b3;
  }
  return absl::StrCat(absl::Hex(hash, absl::kZeroPad16));
}

absl::string_view NameOf(Outcome outcome) { return kOutcomes[static_cast<int>(outcome)]; }
absl::string_view NameOf(Purpose purpose) { return kPurposes[static_cast<int>(purpose)]; }

std::optional<Outcome> OutcomeNamed(absl::string_view name) {
  return Named<Outcome>(kOutcomes, name);
}
std::optional<Purpose> PurposeNamed(absl::string_view name) {
  return Named<Purpose>(kPurposes, name);
}

bool Trial::Lapsed() const {
  const bool doubtful = outcome == Outcome::kBuildFailed || outcome == Outcome::kLaunchFailed ||
                        outcome == Outcome::kTimedOut;
  return doubtful && (imported || absl::Now() - at > absl::Hours(1));
}

const Verdict* Entry::Winner(const IsCurrent& is_current) const {
  const Verdict* fastest = nullptr;
  const Verdict* latest = nullptr;
  for (const Verdict& v : verdicts) {
    if (!latest || std::tie(v.at, v.id) > std::tie(latest->at, latest->id)) latest = &v;
    if (!is_current(v.config, v.stamp)) continue;
    if (!fastest || std::tie(v.noisy, v.kernel_us, v.id) <
                        std::tie(fastest->noisy, fastest->kernel_us, fastest->id)) {
      fastest = &v;
    }
  }
  return fastest ? fastest : latest;
}

}  // namespace hone::db
