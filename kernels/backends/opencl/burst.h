// Times many short kernels on a GPU.
//
// A launch's own pair of timestamps adds several microseconds to it, and the host takes longer to
// queue a short kernel than the GPU takes to run it. So a burst is queued behind a kernel that just
// waits, and then runs back to back between two timestamps.

#ifndef HONE_KERNELS_BACKENDS_OPENCL_BURST_H_
#define HONE_KERNELS_BACKENDS_OPENCL_BURST_H_

#include <functional>

#include "kernels/backends/opencl/context.h"

namespace hone::opencl {

// The total microseconds of enqueue(0) … enqueue(calls - 1), each of which puts up to
// `launches_a_call` kernels on the context's queue and does not wait. The queue is empty
// afterwards, unless this fails.
absl::StatusOr<double> TimeInBursts(Context& context, int64_t calls, int64_t launches_a_call,
                                    const std::function<absl::Status(int64_t)>& enqueue);

// From one finished command's timestamp to another's.
absl::StatusOr<double> MicrosecondsBetween(const cl::Event& first, cl_profiling_info from,
                                           const cl::Event& second, cl_profiling_info to);

}  // namespace hone::opencl

#endif  // HONE_KERNELS_BACKENDS_OPENCL_BURST_H_
