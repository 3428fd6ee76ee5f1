// Results laid out for a person to read.

#ifndef HONE_CLIENT_CLI_TABLE_H_
#define HONE_CLIENT_CLI_TABLE_H_

#include <cstdint>
#include <string>
#include <vector>

#include "base/words.h"

namespace hone::cli {

// Columns padded to line up in a terminal. Control characters in a cell become spaces.
class Table {
 public:
  // Without headings, for a list of names and values.
  Table() = default;
  // A heading that starts with '>' aligns its column to the right.
  explicit Table(std::vector<std::string> headings);

  Table& Row(std::vector<std::string> cells);
  std::string ToString() const;

 private:
  std::vector<bool> right_aligned_;
  std::vector<std::vector<std::string>> rows_;
};

// "1.25x"; "-" if either was not measured.
std::string FormatSpeedup(double default_us, double kernel_us);

// "45s", "3m05s" or "2h10m".
std::string FormatSeconds(double seconds);

// "1 trial", "2 trials"; "2 entries" with the plural given.
std::string Counted(int64_t count, const std::string& noun, const std::string& plural = "");

}  // namespace hone::cli

#endif  // HONE_CLIENT_CLI_TABLE_H_
