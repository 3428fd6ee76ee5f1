// The input is a sweep file.

#include <algorithm>
#include <map>

#include "base/utf8.h"
#include "kernels/core/problem_text.h"
#include "tests/fuzz/property.h"
#include "tuner/sweep/shard.h"
#include "tuner/sweep/sweep_file.h"

namespace hone::fuzz {
namespace {

bool SameRow(const SweepRow& a, const SweepRow& b) {
  return FormatProblem(a.problem) == FormatProblem(b.problem) &&
         a.problem.key() == b.problem.key() && a.name == b.name && a.device == b.device;
}

void CheckShards(const std::vector<SweepRow>& rows, int64_t count) {
  std::map<int64_t, int> times_taken;
  for (int64_t index = 0; index < count; ++index) {
    for (const SweepRow& row : Must(Shard(rows, index, count), "each shard exists")) {
      Require(++times_taken[row.line] == 1, "no row is in two shards");
    }
  }
  Require(times_taken.size() == rows.size(), "each row is in a shard");
}

void CheckSweep(absl::string_view text) {
  const absl::StatusOr<std::vector<SweepRow>> rows = ReadSweep(text, "s.csv");
  if (!rows.ok()) {
    const absl::string_view message = rows.status().message();
    Require(ValidUtf8(message) == message, "an error is UTF-8", message);
    return RequireRefusal(rows.status(), "s.csv");
  }
  for (const SweepRow& row : *rows) {
    Require(ValidUtf8(row.name) == row.name && ValidUtf8(row.device) == row.device,
            "a row's text is UTF-8");
  }
  const std::string written = WriteSweep(*rows);
  Require(
      std::ranges::equal(Must(ReadSweep(written, "w.csv"), "a written file reads"), *rows, SameRow),
      "writing and reading change nothing", written);
  CheckShards(*rows, 1 + text.size() % 3);
}

}  // namespace
}  // namespace hone::fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  hone::fuzz::CheckSweep(hone::fuzz::TextOf(data, size));
  return 0;
}
