// hone's hold on a card's primary context, which PyTorch and other libraries in the process share.

#ifndef HONE_KERNELS_BACKENDS_CUDA_CONTEXT_H_
#define HONE_KERNELS_BACKENDS_CUDA_CONTEXT_H_

#include <array>
#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "kernels/backends/cuda/driver.h"

namespace hone::cuda {

// Safe from any thread.
class Context {
 public:
  // Makes a context the thread's own, until it ends.
  class Current {
   public:
    explicit Current(const Context& context) {
      Driver::Get().PushContext(context.handle_).IgnoreError();
    }
    Current(const Current&) = delete;
    Current& operator=(const Current&) = delete;
    ~Current() { Driver::Get().PopContext(nullptr).IgnoreError(); }
  };

  static absl::StatusOr<std::shared_ptr<Context>> Create(int card);
  ~Context();

  // Has `work` fill hone's own stream, alone, and waits for it. A fault on the device loses the
  // context for the life of the process, and is ABORTED.
  absl::Status Finish(absl::FunctionRef<absl::Status(Handle stream)> work);
  bool lost() const { return lost_; }

  // These three are for such work. The first gives the microseconds of what `more` queues.
  absl::StatusOr<double> Time(absl::FunctionRef<absl::Status()> more);
  absl::StatusOr<void*> Scratch(int64_t bytes);
  void DropScratch();

  // A binary is loaded once, and stays, since a caller's graph may hold its kernels.
  absl::StatusOr<Handle> Kernel(const std::string& binary, const std::string& name);

  // Memory that is zero, and that nothing else can be using while work on `stream` does, in a graph
  // or not. That work leaves it zero. Null if there is none of that size left. Takes no lock.
  void* Zeroed(Handle stream, int64_t bytes);

 private:
  static constexpr int64_t kZeroedBytes = 16 << 10;

  explicit Context(int card) : card_(card) {}

  const int card_;
  Handle handle_ = nullptr;
  Handle stream_ = nullptr;
  Handle before_ = nullptr;
  Handle after_ = nullptr;
  std::atomic<bool> lost_ = false;

  std::mutex stream_mutex_;
  void* scratch_ = nullptr;
  int64_t scratch_bytes_ = 0;

  std::mutex modules_mutex_;
  std::map<std::string, Handle> modules_;

  void* zeroed_ = nullptr;
  std::array<std::atomic<uint64_t>, 512> owners_ = {};  // of each kZeroedBytes of that; 0 if none
};

}  // namespace hone::cuda

#endif  // HONE_KERNELS_BACKENDS_CUDA_CONTEXT_H_
