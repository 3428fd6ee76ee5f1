#include "kernels/backends/opencl/context.h"

#include "base/status.h"

namespace hone::opencl {

absl::StatusOr<std::shared_ptr<Context>> Context::Create(const cl::Device& device,
                                                         const DeviceOptions& options) {
  cl_int error;
  const cl::Context handle(device, nullptr, nullptr, nullptr, &error);
  HONE_RETURN_IF_ERROR(StatusOf(error, "creating a context"));
  cl::CommandQueue queue(handle, device, CL_QUEUE_PROFILING_ENABLE, &error);
  HONE_RETURN_IF_ERROR(StatusOf(error, "creating a queue"));

  std::shared_ptr<Context> context(new Context(device, handle, std::move(queue), options));
  HONE_ASSIGN_OR_RETURN(context->touched_, context->NewBuffer(sizeof(cl_int)));
  HONE_RETURN_IF_ERROR(context->Touch());
  return context;
}

absl::StatusOr<cl::Buffer> Context::NewBuffer(int64_t bytes) {
  if (bytes == 0) return cl::Buffer();
  cl_int error;
  cl::Buffer buffer(context_, CL_MEM_READ_WRITE, bytes, nullptr, &error);
  if (error == CL_SUCCESS) return buffer;
  return StatusOf(error, absl::StrCat("allocating ", bytes, " bytes"));
}

absl::Status Context::Finish(absl::string_view doing, cl_int queued) {
  HONE_RETURN_IF_ERROR(StatusOf(queued, doing));
  absl::Status status = StatusOf(queue_.finish(), doing);
  if (!status.ok() && !absl::IsResourceExhausted(status)) lost_ = true;
  return status;
}

absl::Status Context::Touch() {
  const cl_int zero = 0;
  const cl_int queued = queue_.enqueueWriteBuffer(touched_, CL_TRUE, 0, sizeof zero, &zero);
  return Finish("trying the context", queued);
}

bool Context::Survived() {
  if (lost_) return false;
  const absl::Status touched = Touch();
  if (!touched.ok() && !absl::IsResourceExhausted(touched)) lost_ = true;
  return !lost_;
}

absl::StatusOr<cl::Buffer> Context::Scratch(gpu::Memory memory, int64_t bytes) {
  Sized& kept = scratch_[memory];
  if (kept.bytes >= bytes) return kept.buffer;
  kept = Sized();
  HONE_ASSIGN_OR_RETURN(const cl::Buffer larger, NewBuffer(bytes));
  if (memory == gpu::Memory::kZeroed) {
    HONE_RETURN_IF_ERROR(
        StatusOf(queue_.enqueueFillBuffer(larger, cl_uchar{0}, 0, bytes), "filling a buffer"));
  }
  kept = {larger, bytes};
  return larger;
}

void Context::Drop(const void* value) {
  std::unique_lock lock(kept_mutex_);
  const auto dropped = kept_.extract(value);
  lock.unlock();  // the driver may take its time
}

}  // namespace hone::opencl
