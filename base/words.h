// Lists and figures in plain words.

#ifndef HONE_BASE_WORDS_H_
#define HONE_BASE_WORDS_H_

#include <iterator>
#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"

namespace hone {

// "a, b or c" if `last` is " or ".
std::string JoinWords(const auto& items, const auto& word_of, const char* last = ", ") {
  std::string text;
  auto left = std::ssize(items);
  for (const auto& item : items) {
    --left;
    absl::StrAppend(&text, word_of(item), left > 1 ? ", " : left == 1 ? last : "");
  }
  return text;
}

std::string JoinNames(const auto& items, const char* last = ", ") {
  return JoinWords(
      items, [](const auto& item) { return item.name; }, last);
}

inline std::string ThreeDigits(double value) {
  return absl::StrFormat("%.*f", value < 9.995 ? 2 : value < 99.95 ? 1 : 0, value);
}

// "12.3 us" or "4.56 ms"; "-" for 0, which stands for no measurement.
inline std::string FormatMicroseconds(double time) {
  if (time < 999.5) return time > 0 ? ThreeDigits(time) + " us" : "-";
  return time < 999'500 ? ThreeDigits(time / 1e3) + " ms" : ThreeDigits(time / 1e6) + " s";
}

}  // namespace hone

#endif  // HONE_BASE_WORDS_H_
