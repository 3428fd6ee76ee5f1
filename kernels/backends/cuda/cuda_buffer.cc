// A Buffer in a CUDA device's memory.

#include "base/status.h"
#include "kernels/backends/cuda/cuda_device.h"
#include "kernels/backends/gpu/runtime/compare.cl.inc"

namespace hone::cuda {
namespace {

class CudaBuffer final : public Buffer {
 public:
  CudaBuffer(CudaDevice& device, std::shared_ptr<Context> context, void* address, int64_t size,
             bool is_slice)
      : device_(device),
        context_(std::move(context)),
        address_(static_cast<std::byte*>(address)),
        size_(size),
        is_slice_(is_slice) {}

  ~CudaBuffer() override {
    const Context::Current current(*context_);
    if (!is_slice_) Driver::Get().Free(address_).IgnoreError();
  }

  std::byte* address() const { return address_; }
  int64_t size() const override { return size_; }
  std::byte* host_data() const override { return nullptr; }
  bool lost() const override { return context_->lost(); }

  absl::Status Write(int64_t offset, absl::Span<const std::byte> bytes) override {
    return Copy(address_ + offset, bytes.data(), bytes.size());
  }

  absl::Status Read(int64_t offset, absl::Span<std::byte> bytes) const override {
    return Copy(bytes.data(), address_ + offset, bytes.size());
  }

  absl::Status CopyFrom(int64_t offset, const Buffer& other, int64_t other_offset,
                        int64_t size) override {
    return Copy(address_ + offset, static_cast<std::byte*>(AddressOf(other)) + other_offset, size);
  }

  absl::Status Fill(int64_t offset, int64_t size, std::byte value) override {
    return Use(size, [&](Handle stream) {
      return Driver::Get().Fill(address_ + offset, static_cast<unsigned char>(value), size, stream);
    });
  }

  absl::StatusOr<bool> Equals(int64_t offset, const Buffer& other, int64_t other_offset,
                              int64_t size) const override {
    using gpu::Memory;
    gpu::Recipe recipe;
    recipe.Append(kCompareSource).launches = {{"compare",
                                               {{"x", Memory(Memory::kInput, 0)},
                                                {"x_offset", offset},
                                                {"y", Memory(Memory::kInput, 1)},
                                                {"y_offset", other_offset},
                                                {"size", size},
                                                {"differs", Memory::kOutput}},
                                               device_.info().compute_units * 8,
                                               256}};
    std::byte differs[1] = {};
    HONE_ASSIGN_OR_RETURN(const auto plan, device_.Build(std::move(recipe)));
    HONE_ASSIGN_OR_RETURN(const auto flag, device_.Upload(differs));
    HONE_RETURN_IF_ERROR(plan->Run({{this, &other}, {flag.get()}}).status());
    HONE_RETURN_IF_ERROR(flag->Read(0, differs));
    return differs[0] == std::byte{0};
  }

  absl::StatusOr<std::unique_ptr<Buffer>> Slice(int64_t offset, int64_t size) override {
    return std::make_unique<CudaBuffer>(device_, context_, address_ + offset, size, true);
  }

 private:
  absl::Status Use(int64_t bytes, absl::FunctionRef<absl::Status(Handle stream)> work) const {
    if (lost())
      return DataLoss("the tensor was lost when ", device_.info().id, " failed; send it again");
    return bytes == 0 ? absl::OkStatus() : context_->Finish(work);
  }

  absl::Status Copy(void* to, const void* from, int64_t bytes) const {
    return Use(bytes, [&](Handle stream) { return Driver::Get().Copy(to, from, bytes, stream); });
  }

  CudaDevice& device_;
  const std::shared_ptr<Context> context_;
  std::byte* const address_;  // null if it is empty
  const int64_t size_;
  const bool is_slice_;
};

}  // namespace

void* AddressOf(const Buffer& buffer) { return static_cast<const CudaBuffer&>(buffer).address(); }

absl::StatusOr<std::unique_ptr<Buffer>> CudaDevice::Allocate(int64_t bytes) {
  HONE_ASSIGN_OR_RETURN(const std::shared_ptr<Context> context, CurrentContext());
  const Context::Current current(*context);
  void* address = nullptr;
  if (bytes > 0) HONE_RETURN_IF_ERROR(Driver::Get().Allocate(&address, bytes));
  return std::make_unique<CudaBuffer>(*this, context, address, bytes, false);
}

}  // namespace hone::cuda
