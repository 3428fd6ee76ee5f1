// Parallel loops that start in well under a microsecond when they follow one another.

#ifndef HONE_KERNELS_BACKENDS_CPU_THREAD_POOL_H_
#define HONE_KERNELS_BACKENDS_CPU_THREAD_POOL_H_

#include <cstdint>
#include <memory>
#include <vector>

#include "absl/functional/function_ref.h"

namespace hone::cpu {

// For one caller at a time. Workers spin briefly after a loop and then sleep.
class ThreadPool {
 public:
  using Body = absl::FunctionRef<void(int64_t item, int thread)>;

  ThreadPool();
  ~ThreadPool();

  // Starts workers until there are `threads`, counting the caller.
  void Grow(int threads);

  // Runs `body` once for each item in [0, items), on up to `threads` threads of which the caller is
  // number 0. Each thread starts on a range of its own and then takes what others have left, so a
  // sleeping or descheduled worker delays nothing that it has not begun. Allocates nothing.
  void For(int threads, int64_t items, Body body);

 private:
  struct Member;

  void Serve(Member& member, int thread);
  void Drain(int thread);

  std::vector<std::unique_ptr<Member>> members_;
};

}  // namespace hone::cpu

#endif  // HONE_KERNELS_BACKENDS_CPU_THREAD_POOL_H_
