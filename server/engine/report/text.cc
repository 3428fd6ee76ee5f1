#include "server/engine/report/text.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"

namespace hone::report {
namespace {

std::string ThreeDigits(double value) {
  return absl::StrFormat("%.*f", value < 9.995 ? 2 : value < 99.95 ? 1 : 0, value);
}

}  // namespace

std::string Escape(absl::string_view text) {
  return absl::StrReplaceAll(
      text, {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"\"", "&quot;"}, {"'", "&#39;"}});
}

std::string Time(double microseconds) {
  if (microseconds <= 0) return "–";
  if (microseconds < 999.5) return ThreeDigits(microseconds) + " µs";
  if (microseconds < 999'500) return ThreeDigits(microseconds / 1e3) + " ms";
  return ThreeDigits(microseconds / 1e6) + " s";
}

std::string Rate(double per_second, absl::string_view unit) {
  const bool tera = per_second >= 999.5e9;
  return absl::StrCat(ThreeDigits(per_second / (tera ? 1e12 : 1e9)), tera ? " T" : " G", unit);
}

}  // namespace hone::report
