// A Buffer in an OpenCL device's global memory.

#ifndef HONE_KERNELS_BACKENDS_OPENCL_RUNTIME_OPENCL_BUFFER_H_
#define HONE_KERNELS_BACKENDS_OPENCL_RUNTIME_OPENCL_BUFFER_H_

#include "kernels/backends/opencl/runtime/opencl_device.h"

namespace hone::opencl {

class OpenClBuffer final : public Buffer {
 public:
  // OpenCL has no empty buffers, so `memory` is null when `size` is 0.
  OpenClBuffer(OpenClDevice& device, Context& context, cl::Buffer memory, int64_t size)
      : device_(device), memory_(context, std::move(memory)), size_(size) {}

  // `buffer` must belong to an OpenCL device. DATA_LOSS if it is from an earlier context.
  static absl::StatusOr<cl::Buffer> MemoryOf(const Buffer& buffer, const Context& context);

  int64_t size() const override { return size_; }
  std::byte* host_data() const override { return nullptr; }
  bool lost() const override { return memory_.lost(); }
  absl::Status Write(int64_t offset, absl::Span<const std::byte> bytes) override;
  absl::Status Read(int64_t offset, absl::Span<std::byte> bytes) const override;
  absl::Status Fill(int64_t offset, int64_t size, std::byte value) override;
  absl::Status CopyFrom(int64_t offset, const Buffer& other, int64_t other_offset,
                        int64_t size) override;
  absl::StatusOr<bool> Equals(int64_t offset, const Buffer& other, int64_t other_offset,
                              int64_t size) const override;
  absl::StatusOr<std::unique_ptr<Buffer>> Slice(int64_t offset, int64_t size) override;

 private:
  using Work = absl::FunctionRef<absl::Status(Context&, cl::Buffer& memory)>;

  absl::Status Use(Work work) const;
  absl::Status Loss() const;

  OpenClDevice& device_;
  Context::Kept<cl::Buffer> memory_;
  int64_t size_;
};

}  // namespace hone::opencl

#endif  // HONE_KERNELS_BACKENDS_OPENCL_RUNTIME_OPENCL_BUFFER_H_
