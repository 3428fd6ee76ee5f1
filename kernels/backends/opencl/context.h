// An OpenCL context, with everything that is lost when it is.

#ifndef HONE_KERNELS_BACKENDS_OPENCL_CONTEXT_H_
#define HONE_KERNELS_BACKENDS_OPENCL_CONTEXT_H_

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <unordered_map>

#include "kernels/backends/gpu/recipe.h"
#include "kernels/backends/opencl/api.h"
#include "kernels/backends/opencl/programs.h"

namespace hone::opencl {

// Safe from any thread, but for the scratch memory.
class Context : public std::enable_shared_from_this<Context> {
 public:
  // OpenCL objects that outlast a call. A driver frees a context only with the last of its objects,
  // so the context owns them, and they go with it however long their users live.
  template <typename T>
  class Kept {
   public:
    Kept(Context& context, T value) : context_(context.weak_from_this()) {
      auto owned = std::make_shared<T>(std::move(value));
      value_ = owned.get();
      const std::lock_guard lock(context.kept_mutex_);
      context.kept_.emplace(value_, std::move(owned));
    }
    Kept(const Kept&) = delete;
    Kept& operator=(const Kept&) = delete;
    ~Kept() {
      if (const std::shared_ptr<Context> context = context_.lock()) context->Drop(value_);
    }

    // Null if it belongs to another context.
    T* In(const Context& context) const {
      return context_.lock().get() == &context ? value_ : nullptr;
    }

    bool lost() const {
      const std::shared_ptr<Context> context = context_.lock();
      return !context || context->lost_;
    }

   private:
    const std::weak_ptr<Context> context_;
    T* value_;
  };

  static absl::StatusOr<std::shared_ptr<Context>> Create(const cl::Device& device,
                                                         const DeviceOptions& options);

  // In order, with profiling.
  const cl::CommandQueue& queue() const { return queue_; }
  Programs& programs() { return programs_; }

  // Null for 0 bytes, since OpenCL has no empty buffers.
  absl::StatusOr<cl::Buffer> NewBuffer(int64_t bytes);

  // Waits for the queue. A command that fails as it runs may have written anywhere, so that loses
  // the context, unless it only lacked memory. If `queued` is an error, it returns that at once.
  absl::Status Finish(absl::string_view doing, cl_int queued = CL_SUCCESS);

  // After an error, finds out whether the context still works. If not, it is lost for good.
  bool Survived();
  bool lost() const { return lost_; }

  // Held from a call's first argument to its end, and for the next two.
  std::mutex& run_mutex() { return run_mutex_; }

  // At least `bytes`, kept between calls.
  absl::StatusOr<cl::Buffer> Scratch(gpu::Memory memory, int64_t bytes);

  // Frees scratch memory, whose contents a failed call leaves unknown.
  void DropScratch() { scratch_.clear(); }

 private:
  struct Sized {
    cl::Buffer buffer;
    int64_t bytes = 0;
  };

  Context(const cl::Device& device, const cl::Context& context, cl::CommandQueue queue,
          const DeviceOptions& options)
      : context_(context), queue_(std::move(queue)), programs_(context, device, options) {}

  absl::Status Touch();
  void Drop(const void* value);

  const cl::Context context_;
  const cl::CommandQueue queue_;
  Programs programs_;
  cl::Buffer touched_;
  std::atomic<bool> lost_ = false;

  std::mutex run_mutex_;
  std::map<gpu::Memory, Sized> scratch_;

  std::mutex kept_mutex_;
  std::unordered_map<const void*, std::shared_ptr<void>> kept_;
};

}  // namespace hone::opencl

#endif  // HONE_KERNELS_BACKENDS_OPENCL_CONTEXT_H_
