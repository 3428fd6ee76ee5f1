#include "kernels/core/config.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/types/span.h"
#include "base/status.h"

namespace hone {
namespace {

constexpr absl::string_view kMarksOfValues = "_.+-%";

bool IsWord(absl::string_view text, absl::string_view marks = "_") {
  return !text.empty() && std::ranges::all_of(text, [&](char c) {
    return absl::ascii_isalnum(c) || absl::StrContains(marks, c);
  });
}

}  // namespace

Value Value::FromText(absl::string_view text) {
  int64_t number = 0;
  const bool reads_as_number = absl::SimpleAtoi(text, &number);
  if (reads_as_number && text == absl::StrCat(number)) return number;
  std::string word;
  for (const char c : text) {
    if (c != '%' && IsWord({&c, 1}, kMarksOfValues) && !(reads_as_number && word.empty())) {
      word += c;
    } else {
      absl::StrAppend(&word, "%", absl::BytesToHexString({&c, 1}));
    }
  }
  return word.empty() ? "%" : word;
}

std::string Value::ToText() const {
  const std::vector<std::string> pieces = absl::StrSplit(ToString(), '%');
  std::string text = pieces[0];
  for (const absl::string_view piece : absl::MakeSpan(pieces).subspan(1))
    absl::StrAppend(&text, absl::HexStringToBytes(piece.substr(0, 2)),
                    absl::ClippedSubstr(piece, 2));
  return text;
}

std::string Value::ToString() const { return is_word() ? word : absl::StrCat(number); }

absl::StatusOr<Config> Config::Parse(absl::string_view text) {
  if (text.size() > kMaxConfigBytes) {
    return InvalidArgument("a config of ", text.size(), " bytes passes the limit of ",
                           kMaxConfigBytes);
  }
  const auto error = [&](absl::string_view part, absl::string_view fault) {
    return InvalidArgument("config '", text, "': '", part, "' ", fault,
                           "; write family:name=value,name=value");
  };
  using Pair = std::pair<absl::string_view, absl::string_view>;
  const Pair parts = absl::StrSplit(text, absl::MaxSplits(':', 1));
  Config config(absl::StripAsciiWhitespace(parts.first), {});
  if (!IsWord(config.family())) return error(parts.first, "is not a family's name");

  for (absl::string_view setting : absl::StrSplit(parts.second, ',', absl::SkipWhitespace())) {
    const Pair sides = absl::StrSplit(setting, absl::MaxSplits('=', 1));
    const absl::string_view name = absl::StripAsciiWhitespace(sides.first);
    const absl::string_view value = absl::StripAsciiWhitespace(sides.second);
    int64_t number;
    const bool is_number = absl::SimpleAtoi(value, &number);
    if (!IsWord(name) || !IsWord(value, kMarksOfValues)) return error(setting, "is not name=value");
    if (config.Find(name)) return error(name, "is set twice");
    config.Set(name, is_number ? Value(number) : Value(std::string(value)));
  }
  return config;
}

std::string Config::ToString() const {
  std::string text = family_;
  const char* separator = ":";
  for (const auto& [name, value] : settings_) {
    absl::StrAppend(&text, std::exchange(separator, ","), name, "=", value.ToString());
  }
  return text;
}

const Value* Config::Find(absl::string_view name) const {
  for (const Setting& setting : settings_) {
    if (setting.name == name) return &setting.value;
  }
  return nullptr;
}

const Value& Config::At(absl::string_view name) const {
  if (const Value* value = Find(name)) return *value;
  std::fputs(absl::StrCat("config ", ToString(), " has no parameter ", name, "\n").c_str(), stderr);
  std::abort();
}

Config& Config::Set(absl::string_view name, Value value) {
  if (const Value* old = Find(name)) {
    *const_cast<Value*>(old) = std::move(value);
  } else {
    settings_.push_back({std::string(name), std::move(value)});
  }
  return *this;
}

}  // namespace hone
