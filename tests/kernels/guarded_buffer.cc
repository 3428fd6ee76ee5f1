#include "tests/kernels/guarded_buffer.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>

#include "base/status.h"
#include "kernels/core/shape.h"

namespace hone::testing {
namespace {

constexpr std::byte kGuardByte{0xff};

absl::Status CheckUntouched(const std::byte* begin, const std::byte* end) {
  return std::count(begin, end, kGuardByte) == end - begin
             ? absl::OkStatus()
             : absl::DataLossError("the kernel wrote outside a buffer");
}

class PageGuarded : public GuardedBuffer, Buffer {
 public:
  PageGuarded(const Bytes& content, Guard guard)
      : page_(sysconf(_SC_PAGESIZE)), size_(std::ssize(content)), room_(RoundUp(size_ + 1, page_)) {
    void* pages = mmap(nullptr, room_ + 2 * page_, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    start_ = static_cast<std::byte*>(pages) + page_;
    mprotect(start_, room_, PROT_READ | PROT_WRITE);
    std::fill_n(start_, room_, kGuardByte);
    data_ = guard == Guard::kBefore ? start_ : start_ + room_ - size_;
    std::ranges::copy(content, data_);
  }
  ~PageGuarded() override { munmap(start_ - page_, room_ + 2 * page_); }

  Buffer& buffer() override { return *this; }
  absl::Status CheckGuards() const override {
    HONE_RETURN_IF_ERROR(CheckUntouched(start_, data_));
    return CheckUntouched(data_ + size_, start_ + room_);
  }

 private:
  int64_t size() const override { return size_; }
  std::byte* host_data() const override { return data_; }

  int64_t page_, size_, room_;
  std::byte* start_;
  std::byte* data_;
};

class SliceGuarded : public GuardedBuffer {
 public:
  static constexpr int64_t kMargin = Buffer::kSliceAlignment;

  SliceGuarded(std::unique_ptr<Buffer> whole, std::unique_ptr<Buffer> slice)
      : whole_(std::move(whole)), slice_(std::move(slice)) {}

  Buffer& buffer() override { return *slice_; }
  absl::Status CheckGuards() const override {
    Bytes margin(kMargin);
    for (int64_t offset : {int64_t{0}, whole_->size() - kMargin}) {
      HONE_RETURN_IF_ERROR(whole_->Read(offset, absl::MakeSpan(margin)));
      HONE_RETURN_IF_ERROR(CheckUntouched(margin.data(), margin.data() + kMargin));
    }
    return absl::OkStatus();
  }

 private:
  std::unique_ptr<Buffer> whole_, slice_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<GuardedBuffer>> MakeGuardedBuffer(Device& device,
                                                                 const Bytes& content,
                                                                 Guard guard) {
  if (device.info().backend == Backend::kCpu) return std::make_unique<PageGuarded>(content, guard);
  Bytes padded(content.size() + 2 * SliceGuarded::kMargin, kGuardByte);
  std::ranges::copy(content, padded.begin() + SliceGuarded::kMargin);
  HONE_ASSIGN_OR_RETURN(std::unique_ptr<Buffer> whole, device.Upload(padded));
  HONE_ASSIGN_OR_RETURN(std::unique_ptr<Buffer> slice,
                        whole->Slice(SliceGuarded::kMargin, std::ssize(content)));
  return std::make_unique<SliceGuarded>(std::move(whole), std::move(slice));
}

}  // namespace hone::testing
