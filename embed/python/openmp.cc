#include "embed/python/openmp.h"

#include <dlfcn.h>

#include "base/status.h"

namespace hone::python {
namespace {

struct OpenMp final : Team {
  void Run(int count, absl::FunctionRef<void(int)> work) const override {
    auto member = [&] {
      if (const int thread = thread_number(); thread < count) work(thread);
    };
    // A smaller team would make GNU's runtime end threads, and start them again for the next loop.
    parallel([](void* data) { (*static_cast<decltype(member)*>(data))(); }, &member, threads, 0);
  }

  void (*parallel)(void (*)(void*), void*, unsigned threads, unsigned flags) = nullptr;
  int (*thread_number)() = nullptr;
  int threads = 1;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Team>> BorrowOpenMp(const std::string& library, int threads) {
  void* const handle = dlopen(library.c_str(), RTLD_LAZY | RTLD_NOLOAD);
  if (!handle) return InvalidArgument("openmp is ", library, ", which this process has not loaded");
  auto team = std::make_unique<OpenMp>();
  team->parallel = reinterpret_cast<decltype(team->parallel)>(dlsym(handle, "GOMP_parallel"));
  team->thread_number = reinterpret_cast<int (*)()>(dlsym(handle, "omp_get_thread_num"));
  team->threads = threads;
  if (team->parallel && team->thread_number) return team;
  return InvalidArgument("openmp is ", library, ", which does not use OpenMP");
}

}  // namespace hone::python
