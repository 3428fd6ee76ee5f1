// A Buffer in an OpenCL device's global memory.

#include "base/status.h"
#include "kernels/backends/gpu/runtime/compare.cl.inc"
#include "kernels/backends/opencl/opencl_device.h"

namespace hone::opencl {
namespace {

class OpenClBuffer final : public Buffer {
 public:
  // OpenCL has no empty buffers, so `memory` is null when `size` is 0.
  OpenClBuffer(OpenClDevice& device, Context& context, cl::Buffer memory, int64_t size)
      : device_(device), memory_(context, std::move(memory)), size_(size) {
    ++device_.buffers();
  }
  ~OpenClBuffer() override { --device_.buffers(); }

  absl::StatusOr<cl::Buffer> In(const Context& context) const {
    if (const cl::Buffer* memory = memory_.In(context)) return *memory;
    return Loss();
  }

  int64_t size() const override { return size_; }
  std::byte* host_data() const override { return nullptr; }
  bool lost() const override { return memory_.lost(); }

  absl::Status Write(int64_t offset, absl::Span<const std::byte> bytes) override {
    return Use([&](Context& context, cl::Buffer& memory) {
      if (bytes.empty()) return absl::OkStatus();
      const cl_int queued =
          context.queue().enqueueWriteBuffer(memory, CL_TRUE, offset, bytes.size(), bytes.data());
      return context.Finish("copying to the device", queued);
    });
  }

  absl::Status Read(int64_t offset, absl::Span<std::byte> bytes) const override {
    return Use([&](Context& context, cl::Buffer& memory) {
      if (bytes.empty()) return absl::OkStatus();
      return StatusOf(
          context.queue().enqueueReadBuffer(memory, CL_TRUE, offset, bytes.size(), bytes.data()),
          "copying from the device");
    });
  }

  absl::Status Fill(int64_t offset, int64_t size, std::byte value) override {
    return Use([&](Context& context, cl::Buffer& memory) {
      if (size == 0) return absl::OkStatus();
      const auto byte = static_cast<cl_uchar>(value);
      const cl::CommandQueue& queue = context.queue();
      const cl_int queued =
          (offset | size) % 4 == 0
              ? queue.enqueueFillBuffer(memory, cl_uint{byte * 0x01010101u}, offset, size)
              : queue.enqueueFillBuffer(memory, byte, offset, size);
      return context.Finish("filling a buffer", queued);
    });
  }

  absl::Status CopyFrom(int64_t offset, const Buffer& other, int64_t other_offset,
                        int64_t size) override {
    return Use([&](Context& context, cl::Buffer& memory) -> absl::Status {
      HONE_ASSIGN_OR_RETURN(const cl::Buffer source, MemoryOf(other, context));
      if (size == 0) return absl::OkStatus();
      const cl_int queued =
          context.queue().enqueueCopyBuffer(source, memory, other_offset, offset, size);
      return context.Finish("copying a buffer", queued);
    });
  }

  absl::StatusOr<bool> Equals(int64_t offset, const Buffer& other, int64_t other_offset,
                              int64_t size) const override {
    cl_uchar differs = 0;
    HONE_RETURN_IF_ERROR(Use([&](Context& context, cl::Buffer& memory) -> absl::Status {
      HONE_ASSIGN_OR_RETURN(const cl::Buffer second, MemoryOf(other, context));
      if (size == 0) return absl::OkStatus();
      HONE_ASSIGN_OR_RETURN(const cl::Program program, context.programs().Get(kCompareSource));
      cl::KernelFunctor<cl::Buffer, cl_long, cl::Buffer, cl_long, cl_long, cl::Buffer> compare(
          program, "compare");
      const DeviceInfo& info = device_.unprobed();
      const int64_t group = info.is_gpu ? std::min<int64_t>(256, info.max_work_group) : 1;
      const int64_t groups = info.compute_units * 8;

      const std::lock_guard lock(context.run_mutex());
      HONE_ASSIGN_OR_RETURN(const cl::Buffer flag, context.Scratch(gpu::Memory::kZeroed, 4));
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

  absl::StatusOr<std::unique_ptr<Buffer>> Slice(int64_t offset, int64_t size) override {
    std::unique_ptr<Buffer> view;
    HONE_RETURN_IF_ERROR(Use([&](Context& context, cl::Buffer& memory) {
      cl::Buffer slice;
      if (size > 0) {
        const cl_buffer_region region = {static_cast<size_t>(offset), static_cast<size_t>(size)};
        cl_int error;
        slice = memory.createSubBuffer(CL_MEM_READ_WRITE, CL_BUFFER_CREATE_TYPE_REGION, &region,
                                       &error);
        HONE_RETURN_IF_ERROR(StatusOf(error, "slicing a buffer"));
      }
      view = std::make_unique<OpenClBuffer>(device_, context, std::move(slice), size);
      return absl::OkStatus();
    }));
    return view;
  }

 private:
  absl::Status Loss() const {
    return DataLoss("the tensor was lost when ", device_.unprobed().id, " failed; send it again");
  }

  absl::Status Use(absl::FunctionRef<absl::Status(Context&, cl::Buffer& memory)> work) const {
    if (lost()) return Loss();
    return device_.Use([&](Context& context) -> absl::Status {
      HONE_ASSIGN_OR_RETURN(cl::Buffer memory, In(context));
      return work(context, memory);
    });
  }

  OpenClDevice& device_;
  Context::Kept<cl::Buffer> memory_;
  int64_t size_;
};

}  // namespace

absl::StatusOr<cl::Buffer> MemoryOf(const Buffer& buffer, const Context& context) {
  return static_cast<const OpenClBuffer&>(buffer).In(context);
}

absl::StatusOr<std::unique_ptr<Buffer>> OpenClDevice::Allocate(int64_t bytes) {
  HONE_RETURN_IF_ERROR(CheckBufferSize(bytes));
  std::unique_ptr<Buffer> buffer;
  HONE_RETURN_IF_ERROR(Use([&](Context& context) -> absl::Status {
    HONE_ASSIGN_OR_RETURN(cl::Buffer memory, context.NewBuffer(bytes));
    buffer = std::make_unique<OpenClBuffer>(*this, context, std::move(memory), bytes);
    return absl::OkStatus();
  }));
  return buffer;
}

}  // namespace hone::opencl
