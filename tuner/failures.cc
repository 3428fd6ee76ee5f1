#include "tuner/failures.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"

namespace hone {
namespace {

constexpr absl::string_view kUnbuilt = "failed to build: ";

// Counts and values differ between failures of one cause, but a compiler's line numbers do not.
std::string CauseIn(std::string reason) {
  if (absl::StartsWith(reason, kUnbuilt) && absl::StrContains(reason, "error")) return reason;
  reason = reason.substr(0, reason.find(';'));
  std::erase_if(reason, absl::ascii_isdigit);
  return reason;
}

}  // namespace

std::string FirstError(absl::string_view reason) {
  constexpr size_t kLongest = 300;
  const std::vector<absl::string_view> lines = absl::StrSplit(reason, '\n', absl::SkipWhitespace());
  // A compiler's log starts on the second line.
  if (lines.size() < 2 || !absl::StartsWith(reason, kUnbuilt))
    return std::string(reason.substr(0, std::min(reason.find('\n'), kLongest)));
  const auto error = std::find_if(lines.begin() + 1, lines.end(), [](absl::string_view line) {
    return absl::StrContains(absl::AsciiStrToLower(line), "error");
  });
  return absl::StrCat(kUnbuilt, (error == lines.end() ? lines[1] : *error).substr(0, kLongest));
}

void Failures::Add(const Config& config, const absl::Status& failure) {
  const std::string reason = FirstError(failure.message());
  auto group = std::ranges::find(groups_, CauseIn(reason),
                                 [](const Group& known) { return CauseIn(known.reason); });
  if (group == groups_.end()) group = groups_.insert(group, {0, reason, config});
  ++group->count;
  std::ranges::stable_sort(groups_, std::greater(), &Group::count);
}

std::string Failures::ToString() const {
  constexpr size_t kShown = 4;
  std::string text;
  for (size_t i = 0; i < std::min(groups_.size(), kShown); ++i) {
    absl::StrAppend(&text, "\n  ", groups_[i].count, " like ", groups_[i].first.ToString(),
                    "\n    ", groups_[i].reason);
  }
  return text;
}

}  // namespace hone
