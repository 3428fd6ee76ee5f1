#include "client/cli/table.h"

#include <wchar.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/utf8.h"

namespace hone::cli {
namespace {

// The columns that a terminal gives the text, in the locale's encoding.
int WidthOf(const std::string& text) {
  std::wstring wide(text.size(), L'\0');
  const size_t count = std::mbstowcs(wide.data(), text.c_str(), wide.size());
  const int width = count == static_cast<size_t>(-1) ? -1 : wcswidth(wide.data(), count);
  return width < 0 ? text.size() : width;
}

}  // namespace

Table::Table(std::vector<std::string> headings) {
  for (std::string& heading : headings) {
    right_aligned_.push_back(heading.starts_with('>'));
    if (right_aligned_.back()) heading.erase(0, 1);
  }
  Row(std::move(headings));
}

Table& Table::Row(std::vector<std::string> cells) {
  for (std::string& cell : cells) {
    std::ranges::replace_if(cell, absl::ascii_iscntrl, ' ');
    cell = Printable(cell);
  }
  right_aligned_.resize(std::max(right_aligned_.size(), cells.size()));
  rows_.push_back(std::move(cells));
  return *this;
}

std::string Table::ToString() const {
  std::vector<int> widths(right_aligned_.size());
  for (const auto& row : rows_) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], WidthOf(row[i]));
  }
  std::string text;
  for (const auto& row : rows_) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      if (widths[i] == 0) continue;
      const std::string padding(widths[i] - WidthOf(row[i]), ' ');
      absl::StrAppend(&line, right_aligned_[i] ? padding + row[i] : row[i] + padding, "  ");
    }
    absl::StrAppend(&text, absl::StripTrailingAsciiWhitespace(line), "\n");
  }
  return text;
}

std::string FormatSpeedup(double default_us, double kernel_us) {
  return default_us > 0 && kernel_us > 0 ? absl::StrFormat("%.2fx", default_us / kernel_us) : "-";
}

std::string FormatSeconds(double seconds) {
  const int64_t whole = std::llround(seconds);
  if (whole < 60) return absl::StrCat(whole, "s");
  if (whole < 3600) return absl::StrFormat("%dm%02ds", whole / 60, whole % 60);
  return absl::StrFormat("%dh%02dm", whole / 3600, whole / 60 % 60);
}

std::string Counted(int64_t count, const std::string& noun, const std::string& plural) {
  return absl::StrCat(count, " ", count == 1 ? noun : plural.empty() ? noun + "s" : plural);
}

}  // namespace hone::cli
