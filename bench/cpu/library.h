// What each peer's program defines for peer_main.cc.

#ifndef HONE_BENCH_CPU_LIBRARY_H_
#define HONE_BENCH_CPU_LIBRARY_H_

#include <functional>
#include <string>

#include "bench/cpu/wire.h"

namespace hone::bench {

struct Job : Request {
  const int8_t* codes() const { return static_cast<const int8_t*>(inputs[1]); }

  // The scale of code `l` in that column of the product.
  float Scale(int64_t column, int64_t l) const {
    return static_cast<const float*>(inputs[2])[column * groups + l / group];
  }

  std::string variant;  // which of the library's ways to use
  void* inputs[3] = {};
  void* output = nullptr;  // with room for f32 elements
};

// One run makes a call on each of the job's copies, as a model's graph would.
struct Call {
  std::function<void()> run;  // empty if the library cannot do the job in this way
  bool output_is_f32 = false;
};

// Marks a loop that the compiler should vectorise for each instruction set.
#ifdef __x86_64__
#define HONE_WIDEST_VECTORS [[gnu::target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default")]]
#else
#define HONE_WIDEST_VECTORS
#endif

std::string LibraryVersion();

// Does all that a careful user would do once. Throwing means the same as an empty call.
Call Prepare(const Job& job);

}  // namespace hone::bench

#endif  // HONE_BENCH_CPU_LIBRARY_H_
