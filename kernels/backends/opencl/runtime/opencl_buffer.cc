#include "kernels/backends/opencl/runtime/opencl_buffer.h"

#include "base/status.h"

namespace hone::opencl {
namespace {

constexpr char kCompareSource[] =
#include "kernels/backends/opencl/runtime/compare.cl.inc"
    ;

}  // namespace

absl::Status OpenClBuffer::Loss() const {
  return DataLoss("the tensor was lost when ", device_.info().id, " failed; send it again");
}

absl::StatusOr<cl::Buffer> OpenClBuffer::MemoryOf(const Buffer& buffer, const Context& context) {
  const auto& self = static_cast<const OpenClBuffer&>(buffer);
  if (const cl::Buffer* memory = self.memory_.In(context)) return *memory;
  return self.Loss();
}

absl::Status OpenClBuffer::Use(Work work) const {
  if (lost()) return Loss();
  return device_.Use([&](Context& context) -> absl::Status {
    HONE_ASSIGN_OR_RETURN(cl::Buffer memory, MemoryOf(*this, context));
    return work(context, memory);
  });
}

absl::Status OpenClBuffer::Write(int64_t offset, absl::Span<const std::byte> bytes) {
  return Use([&](Context& context, cl::Buffer& memory) {
    if (bytes.empty()) return absl::OkStatus();
    constexpr absl::string_view kDoing = "copying to the device";
    HONE_RETURN_IF_ERROR(StatusOf(
        context.queue().enqueueWriteBuffer(memory, CL_TRUE, offset, bytes.size(), bytes.data()),
        kDoing));
    return context.Finish(kDoing);
  });
}

absl::Status OpenClBuffer::Read(int64_t offset, absl::Span<std::byte> bytes) const {
  return Use([&](Context& context, cl::Buffer& memory) {
    if (bytes.empty()) return absl::OkStatus();
    return StatusOf(
        context.queue().enqueueReadBuffer(memory, CL_TRUE, offset, bytes.size(), bytes.data()),
        "copying from the device");
  });
}

absl::Status OpenClBuffer::Fill(int64_t offset, int64_t size, std::byte value) {
  return Use([&](Context& context, cl::Buffer& memory) {
    if (size == 0) return absl::OkStatus();
    constexpr absl::string_view kDoing = "filling a buffer";
    const auto byte = static_cast<cl_uchar>(value);
    const cl::CommandQueue& queue = context.queue();
    HONE_RETURN_IF_ERROR(
        StatusOf((offset | size) % 4 == 0
                     ? queue.enqueueFillBuffer(memory, cl_uint{byte * 0x01010101u}, offset, size)
                     : queue.enqueueFillBuffer(memory, byte, offset, size),
                 kDoing));
    return context.Finish(kDoing);
  });
}

absl::Status OpenClBuffer::CopyFrom(int64_t offset, const Buffer& other, int64_t other_offset,
                                    int64_t size) {
  return Use([&](Context& context, cl::Buffer& memory) -> absl::Status {
    HONE_ASSIGN_OR_RETURN(const cl::Buffer source, MemoryOf(other, context));
    if (size == 0) return absl::OkStatus();
    constexpr absl::string_view kDoing = "copying a buffer";
    HONE_RETURN_IF_ERROR(StatusOf(
        context.queue().enqueueCopyBuffer(source, memory, other_offset, offset, size), kDoing));
    return context.Finish(kDoing);
  });
}

absl::StatusOr<bool> OpenClBuffer::Equals(int64_t offset, const Buffer& other, int64_t other_offset,
                                          int64_t size) const {
  cl_uchar differs = 0;
  HONE_RETURN_IF_ERROR(Use([&](Context& context, cl::Buffer& memory) -> absl::Status {
    HONE_ASSIGN_OR_RETURN(const cl::Buffer second, MemoryOf(other, context));
    if (size == 0) return absl::OkStatus();
    HONE_ASSIGN_OR_RETURN(const cl::Program program, context.programs().Get(kCompareSource));
    cl::KernelFunctor<cl::Buffer, cl_long, cl::Buffer, cl_long, cl_long, cl::Buffer> compare(
        program, "compare");
    const DeviceInfo& info = device_.info();
    const int64_t group = info.is_gpu ? std::min<int64_t>(256, info.max_work_group) : 1;
    const int64_t groups = info.compute_units * 8;

    const std::lock_guard lock(context.run_mutex());
    HONE_ASSIGN_OR_RETURN(const cl::Buffer flag, context.Scratch(Memory::kZeroed, 4));
    cl::CommandQueue queue = context.queue();
    cl_int error;
    compare(cl::EnqueueArgs(queue, groups * group, group), memory, offset, second, other_offset,
            size, flag, error);
    if (error == CL_SUCCESS) error = queue.enqueueReadBuffer(flag, CL_TRUE, 0, 1, &differs);
    if (error != CL_SUCCESS || differs) context.DropScratch();
    return StatusOf(error, "comparing buffers");
  }));
  return !differs;
}

absl::StatusOr<std::unique_ptr<Buffer>> OpenClBuffer::Slice(int64_t offset, int64_t size) {
  std::unique_ptr<Buffer> view;
  HONE_RETURN_IF_ERROR(Use([&](Context& context, cl::Buffer& memory) {
    cl::Buffer slice;
    if (size > 0) {
      const cl_buffer_region region = {static_cast<size_t>(offset), static_cast<size_t>(size)};
      cl_int error;
      slice =
          memory.createSubBuffer(CL_MEM_READ_WRITE, CL_BUFFER_CREATE_TYPE_REGION, &region, &error);
      HONE_RETURN_IF_ERROR(StatusOf(error, "slicing a buffer"));
    }
    view = std::make_unique<OpenClBuffer>(device_, context, std::move(slice), size);
    return absl::OkStatus();
  }));
  return view;
}

}  // namespace hone::opencl
