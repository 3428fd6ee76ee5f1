// The base of every plan of the CPU, and the threads and scratch that it works with.

#ifndef HONE_KERNELS_BACKENDS_CPU_CPU_PLAN_H_
#define HONE_KERNELS_BACKENDS_CPU_CPU_PLAN_H_

#include <cstdint>
#include <memory>
#include <string>

#include "absl/strings/str_cat.h"
#include "kernels/backends/cpu/thread_pool.h"
#include "kernels/core/plan.h"

namespace hone::cpu {

class CpuDevice;

// The threads and scratch floats that a plan runs with.
struct Needs {
  int threads = 1;
  int64_t own_floats = 0;  // for each thread
  int64_t shared_floats = 0;
};

// Threads and scratch, lent for one call. Scratch starts on a cache line and holds anything.
class Workspace {
 public:
  // It works on one of `pool` and `team`; the other is null.
  Workspace(ThreadPool* pool, const Team* team, float* scratch, const Needs& needs);

  static int64_t Floats(const Needs& needs);

  // As ThreadPool::For.
  void For(int64_t items, ThreadPool::Body body) const;

  float* shared() const { return shared_; }
  float* own(int thread) const { return own_ + thread * own_stride_; }

 private:
  ThreadPool* pool_;
  const Team* team_;
  int threads_;
  float* shared_;
  float* own_;
  int64_t own_stride_;
};

class CpuPlan : public Plan {
 public:
  // Makes a P from `arguments` and reserves what it needs. `device` is a CpuDevice.
  template <class P, class... Arguments>
  static absl::StatusOr<std::unique_ptr<Plan>> Make(Device& device, const Arguments&... arguments) {
    return Attach(std::make_unique<P>(arguments...), device);
  }

  absl::StatusOr<double> RunAll(absl::Span<const Operands> calls) final;
  int64_t scratch_bytes(bool /*prepared*/) const final { return 4 * Workspace::Floats(needs()); }
  absl::StatusOr<std::unique_ptr<Buffer>> Prepare(const Operands& operands) final;
  absl::Status ReadyToEnqueue() final { return absl::OkStatus(); }
  absl::Status Enqueue(const Call& call) const final { return Borrow(call, false); }
  absl::Status EnqueuePrepare(const Call& call) const final { return Borrow(call, true); }

  // The microkernels that a call uses and the sizes of its loops. Plans of one problem that do the
  // same work have equal fingerprints, which is how a parameter with no effect is caught.
  virtual std::string Fingerprint() const = 0;

 protected:
  virtual Needs needs() const = 0;
  virtual void Execute(const Operands& operands, const Workspace& workspace) const = 0;

  // Fills the bytes of its preparation, if it has one.
  virtual void Pack(const Operands& /*operands*/, float* /*to*/,
                    const Workspace& /*workspace*/) const {}

  template <class Kernel, class... Sizes>
  static std::string FingerprintOf(Kernel* kernel, Sizes... sizes) {
    return (absl::StrCat(reinterpret_cast<uintptr_t>(kernel)) + ... + absl::StrCat(" ", +sizes));
  }

 private:
  absl::Status Borrow(const Call& call, bool preparing) const;
  static absl::StatusOr<std::unique_ptr<Plan>> Attach(std::unique_ptr<CpuPlan> plan,
                                                      Device& device);

  CpuDevice* device_ = nullptr;
};

}  // namespace hone::cpu

#endif  // HONE_KERNELS_BACKENDS_CPU_CPU_PLAN_H_
