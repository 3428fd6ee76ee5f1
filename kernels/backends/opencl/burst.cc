#include "kernels/backends/opencl/burst.h"

#include <algorithm>

#include "base/status.h"
#include "kernels/backends/gpu/runtime/gate.cl.inc"
#include "kernels/backends/gpu/runtime/recipe_device.h"

namespace hone::opencl {

absl::StatusOr<double> MicrosecondsBetween(const cl::Event& first, cl_profiling_info from,
                                           const cl::Event& second, cl_profiling_info to) {
  cl_ulong start, end;
  HONE_RETURN_IF_ERROR(StatusOf(first.getProfilingInfo(from, &start), "reading a timestamp"));
  HONE_RETURN_IF_ERROR(StatusOf(second.getProfilingInfo(to, &end), "reading a timestamp"));
  return static_cast<double>(end - start) / 1000;
}

absl::StatusOr<double> TimeInBursts(Context& context, int64_t calls, int64_t launches_a_call,
                                    const std::function<absl::Status(int64_t)>& enqueue) {
  HONE_ASSIGN_OR_RETURN(const cl::Program program, context.programs().Get(kGateSource));
  cl::Kernel gate(program, "gate");
  const auto wait = [&](int64_t launches, cl::Event& event) {
    gate.setArg(0, static_cast<cl_int>(launches * gpu::kGateStepsALaunch));
    gate.setArg(1, cl::Buffer());
    return StatusOf(
        context.queue().enqueueNDRangeKernel(gate, cl::NullRange, 1, 1, nullptr, &event),
        "launching a timing kernel");
  };
  const int64_t calls_a_burst = std::max<int64_t>(1, gpu::kLaunchesABurst / launches_a_call);
  double total = 0;
  for (int64_t first = 0; first < calls; first += calls_a_burst) {
    const int64_t count = std::min(calls_a_burst, calls - first);
    cl::Event before, after;
    HONE_RETURN_IF_ERROR(wait(count * launches_a_call + 2, before));
    for (int64_t i = 0; i < count; ++i) HONE_RETURN_IF_ERROR(enqueue(first + i));
    HONE_RETURN_IF_ERROR(wait(0, after));
    HONE_RETURN_IF_ERROR(context.Finish("running a kernel"));
    HONE_ASSIGN_OR_RETURN(
        const double burst,
        MicrosecondsBetween(before, CL_PROFILING_COMMAND_END, after, CL_PROFILING_COMMAND_START));
    total += burst;
  }
  return total;
}

}  // namespace hone::opencl
