#include <unistd.h>

#include <iostream>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/numbers.h"
#include "base/status.h"
#include "bench/tuning/study.h"
#include "kernels/core/problem_text.h"

namespace hone::bench {
namespace {

constexpr char kUsage[] =
    "usage: hone-bench-tuning DEVICE PROBLEM [NEARBY_PROBLEM...]\n"
    "       hone-bench-tuning DEVICE --pairs COUNT SEED PROBLEM...\n"
    "       hone-bench-tuning DEVICE --noise BUSY_LOOPS PROBLEM...\n"
    "A PROBLEM is one word, such as 'matmul --shape 256x256x256'.";

absl::Status Main(const std::vector<std::string>& words) {
  const std::string mode = words.size() > 1 ? words[1] : "";
  const size_t first_problem = mode == "--pairs" ? 4 : mode == "--noise" ? 3 : 1;
  if (words.size() <= first_problem) return InvalidArgument(kUsage);
  int numbers[2] = {};
  for (size_t i = 2; i < first_problem; ++i) {
    if (!absl::SimpleAtoi(words[i], &numbers[i - 2])) return InvalidArgument(kUsage);
  }
  std::vector<Problem> problems;
  for (size_t i = first_problem; i < words.size(); ++i) {
    HONE_ASSIGN_OR_RETURN(Problem problem, ParseProblem(words[i]));
    problems.push_back(std::move(problem));
  }

  const auto folder =
      std::filesystem::temp_directory_path() / absl::StrCat("hone-tuning-", getpid());
  const absl::Cleanup remove = [&] { std::filesystem::remove_all(folder); };
  HONE_ASSIGN_OR_RETURN(const auto device, OpenDevice(words[0], {folder / "programs"}));
  Study study(*device, folder);
  if (mode == "--pairs") return study.Pairs(problems, numbers[0], numbers[1]);
  if (mode == "--noise") return study.Noise(problems, numbers[0]);
  return study.Agreement(problems[0], {problems.begin() + 1, problems.end()});
}

}  // namespace
}  // namespace hone::bench

int main(int argc, char** argv) {
  const absl::Status status = hone::bench::Main({argv + 1, argv + argc});
  if (!status.ok()) std::cerr << status.message() << "\n";
  return status.ok() ? 0 : 1;
}
