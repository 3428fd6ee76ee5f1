#include "kernels/opencl/runtime/opencl_buffer.h"

#include "status/macros.h"

namespace hone::opencl {
namespace {

constexpr char kCompareSource[] =
#include "kernels/opencl/runtime/compare.cl.inc"
    ;

}  // namespace

absl::Status OpenClBuffer::Finish(cl_int enqueued, absl::string_view doing) const {
  HONE_RETURN_IF_ERROR(StatusOf(enqueued, doing));
  return StatusOf(device_.queue().finish(), doing);
}

absl::Status OpenClBuffer::Write(int64_t offset, absl::Span<const std::byte> bytes) {
  if (bytes.empty()) return absl::OkStatus();
  return Finish(
      device_.queue().enqueueWriteBuffer(memory_, CL_TRUE, offset, bytes.size(), bytes.data()),
      "copying to the device");
}

absl::Status OpenClBuffer::Read(int64_t offset, absl::Span<std::byte> bytes) const {
  if (bytes.empty()) return absl::OkStatus();
  return StatusOf(
      device_.queue().enqueueReadBuffer(memory_, CL_TRUE, offset, bytes.size(), bytes.data()),
      "copying from the device");
}

absl::Status OpenClBuffer::Fill(int64_t offset, int64_t size, std::byte value) {
  if (size == 0) return absl::OkStatus();
  const auto byte = static_cast<cl_uchar>(value);
  const cl::CommandQueue& queue = device_.queue();
  return Finish((offset | size) % 4 == 0
                    ? queue.enqueueFillBuffer(memory_, cl_uint{byte * 0x01010101u}, offset, size)
                    : queue.enqueueFillBuffer(memory_, byte, offset, size),
                "filling a buffer");
}

absl::Status OpenClBuffer::CopyFrom(int64_t offset, const Buffer& other, int64_t other_offset,
                                    int64_t size) {
  if (size == 0) return absl::OkStatus();
  return Finish(
      device_.queue().enqueueCopyBuffer(MemoryOf(other), memory_, other_offset, offset, size),
      "copying a buffer");
}

absl::StatusOr<bool> OpenClBuffer::Equals(int64_t offset, const Buffer& other, int64_t other_offset,
                                          int64_t size) const {
  if (size == 0) return true;
  HONE_ASSIGN_OR_RETURN(const cl::Program program, device_.programs().Get(kCompareSource));
  cl::KernelFunctor<cl::Buffer, cl_long, cl::Buffer, cl_long, cl_long, cl::Buffer> compare(
      program, "compare");
  const DeviceInfo& info = device_.info();
  const int64_t group = info.is_gpu ? std::min<int64_t>(256, info.max_work_group) : 1;
  const int64_t groups = info.compute_units * 8;

  const std::lock_guard lock(device_.run_mutex());
  HONE_ASSIGN_OR_RETURN(const Buffer* flag, device_.Scratch(Memory::kZeroed, 4));
  cl::CommandQueue queue = device_.queue();
  cl_int error;
  compare(cl::EnqueueArgs(queue, groups * group, group), memory_, offset, MemoryOf(other),
          other_offset, size, MemoryOf(*flag), error);
  HONE_RETURN_IF_ERROR(StatusOf(error, "comparing buffers"));
  std::byte differs;
  HONE_RETURN_IF_ERROR(flag->Read(0, {&differs, 1}));
  if (differs == std::byte{0}) return true;
  device_.DropScratch();
  return false;
}

absl::StatusOr<std::unique_ptr<Buffer>> OpenClBuffer::Slice(int64_t offset, int64_t size) {
  cl::Buffer slice;
  if (size > 0) {
    const cl_buffer_region region = {static_cast<size_t>(offset), static_cast<size_t>(size)};
    cl_int error;
    slice =
        memory_.createSubBuffer(CL_MEM_READ_WRITE, CL_BUFFER_CREATE_TYPE_REGION, &region, &error);
    HONE_RETURN_IF_ERROR(StatusOf(error, "slicing a buffer"));
  }
  return std::make_unique<OpenClBuffer>(device_, std::move(slice), size);
}

}  // namespace hone::opencl
