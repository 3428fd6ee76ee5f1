#include "kernels/backends/cuda/context.h"

#include "base/status.h"

namespace hone::cuda {

absl::StatusOr<std::shared_ptr<Context>> Context::Create(int card) {
  constexpr unsigned kNonBlocking = 1;
  const Driver& driver = Driver::Get();
  std::shared_ptr<Context> self(new Context(card));
  HONE_RETURN_IF_ERROR(driver.RetainContext(&self->handle_, card));
  const Current current(*self);
  HONE_RETURN_IF_ERROR(driver.CreateStream(&self->stream_, kNonBlocking));
  HONE_RETURN_IF_ERROR(driver.CreateEvent(&self->before_, 0));
  HONE_RETURN_IF_ERROR(driver.CreateEvent(&self->after_, 0));
  const int64_t bytes = kZeroedBytes * std::ssize(self->owners_);
  HONE_RETURN_IF_ERROR(driver.Allocate(&self->zeroed_, bytes));
  HONE_RETURN_IF_ERROR(
      self->Finish([&](Handle stream) { return driver.Fill(self->zeroed_, 0, bytes, stream); }));
  return self;
}

Context::~Context() {
  if (!handle_) return;
  const Driver& driver = Driver::Get();
  {
    const Current current(*this);
    for (const auto& [binary, module] : modules_) driver.UnloadModule(module).IgnoreError();
    for (void* memory : {scratch_, zeroed_}) driver.Free(memory).IgnoreError();
    for (Handle event : {before_, after_}) driver.DestroyEvent(event).IgnoreError();
    driver.DestroyStream(stream_).IgnoreError();
  }
  driver.ReleaseContext(card_).IgnoreError();
}

absl::Status Context::Finish(absl::FunctionRef<absl::Status(Handle)> work) {
  const std::lock_guard lock(stream_mutex_);
  const Current current(*this);
  absl::Status queued = work(stream_);
  // Even after a failure, since the caller may then free buffers that are in use.
  const absl::Status ran = Driver::Get().Synchronize(stream_);
  if (ran.ok()) return queued;
  lost_ = true;
  return Aborted(ran.message(), "; the device has lost its context and the tensors on it");
}

absl::StatusOr<double> Context::Time(absl::FunctionRef<absl::Status()> more) {
  const Driver& driver = Driver::Get();
  HONE_RETURN_IF_ERROR(driver.RecordEvent(before_, stream_));
  HONE_RETURN_IF_ERROR(more());
  HONE_RETURN_IF_ERROR(driver.RecordEvent(after_, stream_));
  HONE_RETURN_IF_ERROR(driver.Synchronize(stream_));
  float milliseconds = 0;
  HONE_RETURN_IF_ERROR(driver.MillisecondsBetween(&milliseconds, before_, after_));
  return milliseconds * 1e3;
}

absl::StatusOr<void*> Context::Scratch(int64_t bytes) {
  if (bytes <= scratch_bytes_) return scratch_;
  DropScratch();
  HONE_RETURN_IF_ERROR(Driver::Get().Allocate(&scratch_, bytes));
  scratch_bytes_ = bytes;
  return scratch_;
}

void Context::DropScratch() {
  Driver::Get().Free(std::exchange(scratch_, nullptr)).IgnoreError();
  scratch_bytes_ = 0;
}

absl::StatusOr<Handle> Context::Kernel(const std::string& binary, const std::string& name) {
  const std::lock_guard lock(modules_mutex_);
  const Current current(*this);
  if (Handle module = nullptr; !modules_.contains(binary)) {
    HONE_RETURN_IF_ERROR(Driver::Get().LoadModule(&module, binary.data()));
    modules_[binary] = module;
  }
  Handle kernel = nullptr;
  HONE_RETURN_IF_ERROR(Driver::Get().FindKernel(&kernel, modules_[binary], name.c_str()));
  return kernel;
}

void* Context::Zeroed(Handle stream, int64_t bytes) {
  int capturing = 0;
  uint64_t capture = 0, id = 0;
  const Driver& driver = Driver::Get();
  if (bytes > kZeroedBytes ||
      !driver.CaptureInfo(stream, &capturing, &capture, nullptr, nullptr, nullptr).ok()) {
    return nullptr;
  }
  // A graph may be replayed beside the stream that captured it, and beside that stream's other
  // graphs. Within a capture, handles tell streams apart.
  if (capturing) {
    constexpr uint64_t kMixer = 0x9e3779b97f4a7c15;
    id = (capture * kMixer + reinterpret_cast<uintptr_t>(stream)) | uint64_t{1} << 63;
  } else if (!driver.StreamId(stream, &id).ok()) {
    return nullptr;
  }
  const uint64_t owner = id + 1;
  for (size_t i = 0; i < owners_.size(); ++i) {
    uint64_t seen = owners_[i];
    if (seen == owner || (seen == 0 && owners_[i].compare_exchange_strong(seen, owner)))
      return static_cast<std::byte*>(zeroed_) + i * kZeroedBytes;
  }
  return nullptr;
}

}  // namespace hone::cuda
