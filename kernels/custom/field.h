// A place in a T1 file. Each way of reading it throws an absl::Status that names it.

#ifndef HONE_KERNELS_CUSTOM_FIELD_H_
#define HONE_KERNELS_CUSTOM_FIELD_H_

#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "base/status.h"
#include "kernels/custom/expression.h"

namespace hone::custom {

class Field {
 public:
  Field(const nlohmann::json& json, std::string path) : json_(&json), path_(std::move(path)) {}

  const nlohmann::json& json() const { return *json_; }
  explicit operator bool() const { return !json_->is_null(); }

  [[noreturn]] void Refuse(const auto&... why) const {
    throw InvalidArgument(path_.empty() ? "the file" : path_, why...);
  }

  template <typename T>
  T Must(absl::StatusOr<T> result) const {
    if (!result.ok()) Refuse(": ", result.status().message());
    return *std::move(result);
  }

  // It is false if there is no such member.
  Field operator[](const char* key) const {
    static const auto& absent = *new nlohmann::json;
    Expect(!*this || json_->is_object(), "an object");
    const std::string start = path_.empty() ? "" : path_ + ".";
    if (json_->contains(key)) return {(*json_)[key], start + key};
    for (const auto& member : json_->items()) {
      if (absl::EqualsIgnoreCase(member.key(), key))
        Field(absent, start + member.key()).Refuse(" must be spelt ", key);
    }
    return {absent, start + key};
  }

  // None if it is absent.
  std::vector<Field> Items(size_t most) const {
    Expect(!*this || json_->is_array(), "a list");
    if (json_->size() > most) Refuse(" has over ", most, " items");
    std::vector<Field> items;
    for (const nlohmann::json& item : *json_) {
      const bool is_named = item.contains("Name") && item["Name"].is_string();
      const std::string name =
          is_named ? item["Name"].get<std::string>().substr(0, 64) : absl::StrCat(items.size());
      items.emplace_back(item, absl::StrCat(path_, "[", name, "]"));
    }
    return items;
  }

  std::string Text() const {
    Expect(json_->is_string() && !absl::StrContains(json_->get<std::string>(), '\0'), "a string");
    return json_->get<std::string>();
  }

  double Amount() const {
    Expect(json_->is_number() && json_->get<double>() >= 0, "a number that is not negative");
    return json_->get<double>();
  }

  bool IsOn() const { return *this && *json_ != false && *json_ != 0; }

  // Its place among `words`.
  size_t OneOf(absl::Span<const absl::string_view> words) const {
    const std::string text = *this ? Text() : "";
    for (size_t i = 0; i < words.size(); ++i) {
      if (absl::EqualsIgnoreCase(text, words[i])) return i;
    }
    Refuse(" is ", *this ? text.substr(0, 64) : "missing", ", and hone can honour only ",
           absl::StrJoin(words, ", "));
  }

  // JSON's numbers and lists are also Python's.
  Expression Formula(absl::Span<const std::string> names, const char* if_absent = nullptr) const {
    Expect(*this || if_absent, "an expression");
    return Must(Expression::Parse(!*this               ? if_absent
                                  : json_->is_string() ? Text()
                                                       : json_->dump(),
                                  names));
  }

  // Of an expression that names nothing.
  Object Constant() const {
    return Must(Formula({}).Evaluate([](size_t) { return Object(); }));
  }

 private:
  void Expect(bool holds, const char* what) const {
    if (!holds) Refuse(*this ? " must be " : " is missing; it must be ", what);
  }

  const nlohmann::json* json_;
  std::string path_;
};

}  // namespace hone::custom

#endif  // HONE_KERNELS_CUSTOM_FIELD_H_
