// One point of a family's space.

#ifndef HONE_KERNELS_CORE_CONFIG_H_
#define HONE_KERNELS_CORE_CONFIG_H_

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace hone {

inline constexpr size_t kMaxConfigBytes = 1024;

// A parameter's value: a number, or a word such as an instruction set's name.
struct Value {
  Value(int64_t number) : number(number) {}           // NOLINT(google-explicit-constructor)
  Value(int number) : number(number) {}               // NOLINT(google-explicit-constructor)
  Value(std::string word) : word(std::move(word)) {}  // NOLINT(google-explicit-constructor)
  Value(const char* word) : word(word) {}             // NOLINT(google-explicit-constructor)

  // Any text, and back. A word has %XX for each character that a config cannot hold, and is % alone
  // for no text.
  static Value FromText(absl::string_view text);
  std::string ToText() const;

  bool is_word() const { return !word.empty(); }
  std::string ToString() const;
  bool operator==(const Value&) const = default;

  int64_t number = 0;
  std::string word;
};

// Written "family:name=value,name=value" everywhere.
class Config {
 public:
  struct Setting {
    std::string name;
    Value value;
    bool operator==(const Setting&) const = default;
  };

  Config() = default;
  Config(absl::string_view family, std::vector<Setting> settings)
      : family_(family), settings_(std::move(settings)) {}

  // Checks the syntax alone. ResolveConfig (catalog.h) checks the meaning.
  static absl::StatusOr<Config> Parse(absl::string_view text);
  std::string ToString() const;

  const std::string& family() const { return family_; }
  const std::vector<Setting>& settings() const { return settings_; }

  // Null if there is no such setting.
  const Value* Find(absl::string_view name) const;

  // The setting must exist.
  int64_t operator[](absl::string_view name) const { return At(name).number; }
  const std::string& word(absl::string_view name) const { return At(name).word; }

  // Replaces the setting, or appends it.
  Config& Set(absl::string_view name, Value value);
  void SetAt(size_t position, const Value& value) { settings_[position].value = value; }

  bool operator==(const Config&) const = default;

 private:
  const Value& At(absl::string_view name) const;

  std::string family_;
  std::vector<Setting> settings_;
};

}  // namespace hone

#endif  // HONE_KERNELS_CORE_CONFIG_H_
