// A yardstick: it only reads as many bytes as a cold problem moves.

#include <algorithm>
#include <vector>

#include "bench/cpu/library.h"

namespace hone::bench {
namespace {

constexpr int64_t kWords = 8;

struct alignas(64) Line {
  uint64_t words[kWords] = {1};
};

// Reads `streams` runs of `length` lines abreast.
HONE_WIDEST_VECTORS uint64_t Read(const Line* lines, int64_t streams, int64_t length) {
  uint64_t sums[kWords] = {};
  for (int64_t i = 0; i < length; ++i) {
    for (int64_t stream = 0; stream < streams; ++stream) {
      const Line& line = lines[stream * length + i];
#pragma omp simd
      for (int64_t word = 0; word < kWords; ++word) sums[word] += line.words[word];
    }
  }
  return *std::ranges::max_element(sums);
}

}  // namespace

std::string LibraryVersion() { return "yardstick"; }

// The variant is the number of streams that a thread reads. No thread waits between calls.
Call Prepare(const Job& job) {
  if (job.cold_bytes == 0) return {};
  const int64_t streams = std::stoi(job.variant);
  const int64_t pieces = 64 * job.threads;
  // Odd, so that the streams fall in different sets of the cache.
  const int64_t length = job.copies * job.cold_bytes / sizeof(Line) / (pieces * streams) | 1;
  return {[=, lines = std::vector<Line>(pieces * streams * length)] {
#pragma omp parallel for schedule(dynamic)
    for (int64_t piece = 0; piece < pieces; ++piece) {
      [[maybe_unused]] const volatile uint64_t kept =
          Read(&lines[piece * streams * length], streams, length);
    }
  }};
}

}  // namespace hone::bench
