// What each peer's program defines for peer_main.cc.

#ifndef HONE_BENCH_CPU_LIBRARY_H_
#define HONE_BENCH_CPU_LIBRARY_H_

#include <functional>
#include <string>

#include "bench/cpu/wire.h"

namespace hone::bench {

struct Job : Request {
  std::string variant;  // which of the library's ways to use
  void* inputs[2] = {};
  void* output = nullptr;  // with room for f32 elements
};

struct Call {
  std::function<void()> run;  // empty if the library cannot do the job in this way
  bool output_is_f32 = false;
};

std::string LibraryVersion();

// Does all that a careful user would do once. Throwing means the same as an empty call.
Call Prepare(const Job& job);

}  // namespace hone::bench

#endif  // HONE_BENCH_CPU_LIBRARY_H_
