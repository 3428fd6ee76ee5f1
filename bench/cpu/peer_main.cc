// Serves one problem with one library. wire.h has the conversation.

#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <cstdlib>
#include <exception>
#include <filesystem>
#include <memory>
#include <vector>

#include "bench/cpu/library.h"

namespace hone::bench {
namespace {

using Memory = std::unique_ptr<void, decltype(&std::free)>;

// With huge pages, as hone's own operands are.
Memory Allocate(int64_t bytes) {
  constexpr int64_t kHugePage = 2 << 20;
  Memory memory(std::aligned_alloc(kHugePage, (bytes / kHugePage + 1) * kHugePage), &std::free);
  if (bytes >= kHugePage) madvise(memory.get(), bytes, MADV_HUGEPAGE);
  return memory;
}

// As hone's pool does: Linux may wake a worker on this thread's core, and leave it there a while.
void KeepWorkersOffThisCore() {
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof(cores), &cores) != 0) return;
  CPU_CLR(sched_getcpu(), &cores);
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
    const pid_t thread = std::stoi(task.path().filename());
    if (thread != getpid()) sched_setaffinity(thread, sizeof(cores), &cores);
  }
}

double Time(const Call& call, int64_t runs) {
  using Clock = std::chrono::steady_clock;
  call.run();
  const Clock::time_point start = Clock::now();
  for (int64_t i = 0; i < runs; ++i) call.run();
  return std::chrono::duration<double, std::micro>(Clock::now() - start).count() / runs;
}

bool Serve(const std::string& variant) {
  Request request;
  if (!Receive(STDIN_FILENO, &request, sizeof(request))) return false;
  const int64_t element_bytes = request.element == Element::kF32 || request.bits != 0 ? 4
                                : request.element == Element::kU8                     ? 1
                                                                                      : 2;
  const int64_t f32_bytes = request.output_bytes / element_bytes * 4;
  const Memory output = Allocate(f32_bytes);
  std::vector<Memory> inputs;
  for (const int64_t bytes : request.input_bytes) {
    if (!Receive(STDIN_FILENO, inputs.emplace_back(Allocate(bytes)).get(), bytes)) return false;
  }

  Call call;
  try {
    call = Prepare(
        {request, variant, {inputs[0].get(), inputs[1].get(), inputs[2].get()}, output.get()});
  } catch (const std::exception&) {
    // This is how the libraries say that they lack a kernel.
  }
  Greeting greeting = {static_cast<bool>(call.run), call.output_is_f32};
  LibraryVersion().copy(greeting.version, sizeof(greeting.version) - 1);
  bool connected = Send(STDIN_FILENO, &greeting, sizeof(greeting));
  for (int64_t calls = 0; connected && Receive(STDIN_FILENO, &calls, sizeof(calls));) {
    if (calls == 0) {
      connected =
          Send(STDIN_FILENO, output.get(), call.output_is_f32 ? f32_bytes : request.output_bytes);
    } else {
      if (request.bits != 0) KeepWorkersOffThisCore();
      const double microseconds = Time(call, (calls - 1) / request.copies + 1) / request.copies;
      connected = Send(STDIN_FILENO, &microseconds, sizeof(microseconds));
    }
  }
  return connected;
}

}  // namespace
}  // namespace hone::bench

int main(int argc, char** argv) {
  // This process is mostly stopped, and then would not notice its parent's end.
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  return argc == 2 && hone::bench::Serve(argv[1]) ? 0 : 1;
}
