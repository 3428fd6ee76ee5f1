#include "tuner/sweep/cell.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "base/status.h"

namespace hone {
namespace {

// "1,234" when `mark` is a comma.
bool CouldBeThousands(absl::string_view number, char mark) {
  absl::ConsumePrefix(&number, "-");
  const size_t at = number.find(mark);
  return at >= 1 && at <= 3 && number.size() == at + 4 && number[0] != '0' &&
         std::count_if(number.begin(), number.end(), absl::ascii_isdigit) == at + 3;
}

absl::StatusOr<std::string> RealNumber(const std::string& text, char delimiter) {
  const char doubtful = delimiter == ';' ? '.' : ',';
  if (CouldBeThousands(text, doubtful)) {
    const std::string whole = absl::StrReplaceAll(text, {{".", ""}, {",", ""}});
    const std::string fraction = absl::StrReplaceAll(text, {{",", "."}}) + "0";
    return InvalidArgument("'", text, "' is ambiguous: write ", whole, " or ", fraction);
  }
  const bool decimal_comma = std::ranges::count(text, ',') == 1 && !absl::StrContains(text, '.');
  return decimal_comma ? absl::StrReplaceAll(text, {{",", "."}}) : text;
}

// A whole number may be saved as "8.0" or "8e+00". "8.000" may be thousands.
std::string PlainWholeNumber(absl::string_view text) {
  if (double value; absl::StrContains(text, 'e') && absl::SimpleAtod(text, &value) &&
                    std::abs(value) < 1e15 && value == std::floor(value)) {
    return absl::StrCat(static_cast<int64_t>(value));
  }
  for (const absl::string_view zeros : {".0", ",0", ".00", ",00"}) {
    if (text.size() > zeros.size() && absl::ConsumeSuffix(&text, zeros)) break;
  }
  return std::string(text);
}

// "1,200" is no whole number unless the mark is for thousands. "8,000" is one either way.
absl::StatusOr<std::string> Count(const std::string& text) {
  const std::string digits = absl::StrReplaceAll(text, {{",", ""}, {".", ""}, {" ", ""}});
  if (CouldBeThousands(text, ' ')) return digits;
  if (!CouldBeThousands(text, ',') && !CouldBeThousands(text, '.')) return PlainWholeNumber(text);
  if (!absl::EndsWith(text, "000")) return digits;
  return InvalidArgument("'", text, "' is ambiguous: write ", digits, " or ",
                         text.substr(0, text.size() - 4));
}

}  // namespace

std::string TrimCell(absl::string_view cell) {
  return std::string(absl::StripAsciiWhitespace(
      absl::StrReplaceAll(cell, {{"\u00a0", " "}, {"\u202f", " "}, {"\ufeff", ""}})));
}

std::string ColumnName(absl::string_view heading) {
  const std::string name = absl::AsciiStrToLower(TrimCell(heading));
  return absl::StrReplaceAll(absl::StripPrefix(name, "--"), {{"_", "-"}, {" ", "-"}});
}

absl::StatusOr<std::string> OptionValue(const Attribute& attribute, absl::string_view cell,
                                        char delimiter) {
  std::string text = absl::StrReplaceAll(cell, {{"\u2212", "-"}, {"\u2013", "-"}, {"\u00d7", "x"}});
  if (attribute.type == Attribute::kText)
    return absl::StrReplaceAll(text, {{", ", ","}, {": ", ":"}});
  absl::AsciiStrToLower(&text);
  if (attribute.type == Attribute::kReal) return RealNumber(text, delimiter);
  if (attribute.type == Attribute::kInteger) return Count(text);
  if (attribute.type == Attribute::kShape && absl::StrContains(text, 'x')) {
    return absl::StrReplaceAll(text, {{" x ", "x"}, {" x", "x"}, {"x ", "x"}});
  }
  return PlainWholeNumber(text);
}

}  // namespace hone
