#include "kernels/backends/cpu/cpu_plan.h"

#include <algorithm>
#include <array>
#include <atomic>

#include "base/status.h"
#include "kernels/backends/cpu/runtime/cpu_device.h"
#include "kernels/core/shape.h"

namespace hone::cpu {
namespace {

// A page apart, so that a prefetcher does not pull in the lines of another thread.
int64_t Padded(int64_t floats) { return RoundUp(floats, 1024); }

}  // namespace

Workspace::Workspace(ThreadPool* pool, const Team* team, float* scratch, const Needs& needs)
    : pool_(pool),
      team_(team),
      threads_(needs.threads),
      shared_(scratch),
      own_(scratch + Padded(needs.shared_floats)),
      own_stride_(Padded(needs.own_floats)) {}

int64_t Workspace::Floats(const Needs& needs) {
  return Padded(needs.shared_floats) + needs.threads * Padded(needs.own_floats);
}

void Workspace::For(int64_t items, ThreadPool::Body body) const {
  if (pool_) return pool_->For(threads_, items, body);
  struct alignas(128) Share {
    std::atomic<int64_t> next;
    int64_t end;
  };
  constexpr int64_t kMostShares = 64;
  std::array<Share, kMostShares> shares;
  const int64_t count = std::min({kMostShares, items, int64_t{threads_}});
  for (int64_t i = 0; i < count; ++i) {
    shares[i].next.store(items * i / count, std::memory_order_relaxed);
    shares[i].end = items * (i + 1) / count;
  }
  // Any one thread would finish them all, so the team may be smaller than the plan expects.
  const auto drain = [&](int thread) {
    for (int64_t step = 0; step < count; ++step) {
      Share& share = shares[(thread + step) % count];
      while (share.next.load(std::memory_order_relaxed) < share.end) {
        const int64_t item = share.next.fetch_add(1, std::memory_order_relaxed);
        if (item < share.end) body(item, thread);
      }
    }
  };
  count > 1 ? team_->Run(static_cast<int>(std::min<int64_t>(threads_, items)), drain) : drain(0);
}

absl::StatusOr<std::unique_ptr<Plan>> CpuPlan::Attach(std::unique_ptr<CpuPlan> plan,
                                                      Device& device) {
  plan->device_ = &static_cast<CpuDevice&>(device);
  return plan;
}

absl::StatusOr<double> CpuPlan::RunAll(absl::Span<const Operands> calls) {
  return device_->Use(needs(), [&](const Workspace& workspace) {
    for (const Operands& operands : calls) Execute(operands, workspace);
  });
}

absl::StatusOr<std::unique_ptr<Buffer>> CpuPlan::Prepare(const Operands& operands) {
  const Preparation made = preparation();
  if (made.layout.empty()) return std::unique_ptr<Buffer>();
  HONE_ASSIGN_OR_RETURN(auto prepared, device_->Allocate(made.bytes));
  const auto pack = [&](const Workspace& workspace) {
    Pack(operands, reinterpret_cast<float*>(prepared->host_data()), workspace);
  };
  HONE_RETURN_IF_ERROR(device_->Use(needs(), pack).status());
  return prepared;
}

absl::Status CpuPlan::Borrow(const Call& call, bool preparing) const {
  // Kernels take sizes from their problem.
  absl::InlinedVector<HostView, 8> views;
  views.reserve(call.inputs.size() + call.outputs.size() + 1);
  const auto view = [&](void* data) {
    return &views.emplace_back(static_cast<std::byte*>(data), 0);
  };
  Operands operands = {.prepared = call.prepared ? view(call.prepared) : nullptr};
  for (void* input : call.inputs) operands.inputs.push_back(view(input));
  for (void* output : call.outputs) operands.outputs.push_back(view(output));

  const auto work = [&](const Workspace& workspace) {
    preparing ? Pack(operands, static_cast<float*>(call.prepared), workspace)
              : Execute(operands, workspace);
  };
  if (!call.team) return device_->Use(needs(), work).status();
  work(Workspace(nullptr, call.team, static_cast<float*>(call.scratch), needs()));
  return absl::OkStatus();
}

}  // namespace hone::cpu
