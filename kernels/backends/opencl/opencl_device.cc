#include "kernels/backends/opencl/opencl_device.h"

#include "base/status.h"

namespace hone::opencl {

const DeviceInfo& OpenClDevice::info() const {
  std::call_once(probing_, [this] { info_ = const_cast<OpenClDevice*>(this)->Probed(); });
  return info_;
}

absl::StatusOr<std::shared_ptr<Context>> OpenClDevice::CurrentContext() {
  const std::lock_guard lock(mutex_);
  if (context_ && !context_->lost()) return context_;
  lost_ = lost_ || context_ != nullptr;
  context_ = nullptr;
  const absl::StatusOr<std::shared_ptr<Context>> made = Context::Create(device_, options_);
  if (made.ok()) {
    lost_ = false;
    return context_ = *made;
  }
  refused_at_ = std::chrono::steady_clock::now();
  if (lost_) {
    return Aborted(unprobed_.id, " has failed, and its driver gives no new context (",
                   made.status().message(),
                   "); use another device, and restart the daemon if this goes on");
  }
  return Unavailable(unprobed_.id, " cannot be opened (", made.status().message(), ")",
                     unprobed_.exclusive
                         ? "; it is in EXCLUSIVE_PROCESS mode, so a tuning, a daemon's "
                           "resident tensor or another program keeps others out"
                         : "");
}

bool OpenClDevice::IsDown() {
  {
    const std::lock_guard lock(mutex_);
    if (!lost_) return false;
    if (std::chrono::steady_clock::now() - refused_at_ < std::chrono::seconds(1)) return true;
  }
  return !Wake().ok();
}

void OpenClDevice::Vacate() {
  const std::lock_guard lock(mutex_);
  if (context_.use_count() == 1 && buffers_ == 0) context_ = nullptr;
}

void OpenClDevice::FreeScratch() {
  std::unique_lock lock(mutex_);
  const std::shared_ptr<Context> context = context_;
  lock.unlock();
  if (!context) return;
  const std::lock_guard idle(context->run_mutex());
  context->DropScratch();
}

int64_t OpenClDevice::MostItems(const cl::Kernel& kernel) const {
  // NVIDIA's driver says 256 of kernels that run with 1024.
  if (unprobed_.isa.starts_with("sm_")) return unprobed_.max_work_group;
  return static_cast<int64_t>(kernel.getWorkGroupInfo<CL_KERNEL_WORK_GROUP_SIZE>(device_));
}

absl::Status OpenClDevice::Use(absl::FunctionRef<absl::Status(Context&)> work) {
  HONE_ASSIGN_OR_RETURN(const std::shared_ptr<Context> context, CurrentContext());
  absl::Status status = work(*context);
  if (absl::IsDataLoss(status)) return status;
  // Work that went well may have read what another thread's fault had spoilt.
  if (status.ok() ? !context->lost() : context->Survived()) return status;

  const std::lock_guard lock(mutex_);
  if (context_ == context) {
    context_ = nullptr;
    lost_ = true;
  }
  return Aborted(status.message(), status.ok() ? "" : "; ", unprobed_.id,
                 " has lost its context and the tensors on it");
}

absl::Status OpenClDevice::CheckBufferSize(int64_t bytes) const {
  if (bytes <= unprobed_.max_buffer_bytes) return absl::OkStatus();
  return ResourceExhausted("a buffer of ", bytes, " bytes passes ", unprobed_.id, "'s limit of ",
                           unprobed_.max_buffer_bytes);
}

}  // namespace hone::opencl
