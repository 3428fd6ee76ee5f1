// Lists in plain words.

#ifndef HONE_BASE_WORDS_H_
#define HONE_BASE_WORDS_H_

#include <iterator>
#include <string>

#include "absl/strings/str_cat.h"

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

}  // namespace hone

#endif  // HONE_BASE_WORDS_H_
