// Runs a recipe.

#include <algorithm>
#include <map>
#include <mutex>

#include "absl/strings/str_replace.h"
#include "base/status.h"
#include "kernels/backends/gpu/recipe.h"
#include "kernels/backends/opencl/burst.h"
#include "kernels/backends/opencl/opencl_device.h"

namespace hone::opencl {
namespace {

// The buffer behind each Memory that one call has.
using Bindings = std::map<gpu::Memory, cl::Buffer>;

absl::StatusOr<Bindings> Bind(const Operands& operands, const Context& context) {
  Bindings buffers;
  const auto bind = [&](gpu::Memory::Role role, const auto& given) -> absl::Status {
    for (size_t i = 0; i < given.size(); ++i) {
      if (given[i] == nullptr) continue;
      HONE_ASSIGN_OR_RETURN(buffers[gpu::Memory(role, i)], MemoryOf(*given[i], context));
    }
    return absl::OkStatus();
  };
  HONE_RETURN_IF_ERROR(bind(gpu::Memory::kInput, operands.inputs));
  HONE_RETURN_IF_ERROR(bind(gpu::Memory::kOutput, operands.outputs));
  HONE_RETURN_IF_ERROR(bind(gpu::Memory::kPackedB, std::array{operands.prepared}));
  return buffers;
}

cl_int SetArgument(cl::Kernel& kernel, cl_uint index, const gpu::Argument& argument,
                   Bindings& buffers) {
  return std::visit(
      [&]<typename T>(const T& value) {
        if constexpr (std::is_same_v<T, gpu::Memory>) {
          return kernel.setArg(index, buffers[value]);
        } else if constexpr (std::is_arithmetic_v<T>) {
          return kernel.setArg(index, value);
        } else if constexpr (std::is_same_v<T, gpu::Local>) {
          return kernel.setArg(index, cl::Local(value.bytes));
        } else {
          return kernel.setArg(index, value.size() * sizeof value[0], value.data());
        }
      },
      argument.value);
}

using Kernels = std::vector<cl::Kernel>;  // one for each launch

// Launches a recipe's kernels, and has the context to itself meanwhile.
class Launcher {
 public:
  Launcher(Context& context, const gpu::Recipe& recipe, Kernels& kernels)
      : context_(context), recipe_(recipe), kernels_(kernels), lock_(context.run_mutex()) {}

  absl::StatusOr<double> RunInBursts(absl::Span<const Operands> calls) {
    absl::StatusOr<double> total =
        TimeInBursts(context_, std::ssize(calls), std::ssize(kernels_),
                     [&](int64_t i) { return EnqueueCall(calls[i], nullptr); });
    HONE_RETURN_IF_ERROR(Finish(total.status()));
    return total;
  }

  absl::StatusOr<double> Run(absl::Span<const Operands> calls) {
    std::vector<cl::Event> events;
    absl::Status status;
    for (size_t i = 0; i < calls.size() && status.ok(); ++i)
      status = EnqueueCall(calls[i], &events);
    HONE_RETURN_IF_ERROR(Finish(status));
    double total = 0;
    for (const cl::Event& event : events) {
      HONE_ASSIGN_OR_RETURN(
          const double time,
          MicrosecondsBetween(event, CL_PROFILING_COMMAND_START, event, CL_PROFILING_COMMAND_END));
      total += time;
    }
    return total;
  }

  absl::Status RunOne(size_t launch, const Operands& operands) {
    HONE_ASSIGN_OR_RETURN(Bindings buffers, Bind(operands, context_));
    return Finish(Enqueue(launch, buffers, nullptr));
  }

 private:
  absl::Status EnqueueCall(const Operands& operands, std::vector<cl::Event>* events) {
    HONE_ASSIGN_OR_RETURN(Bindings buffers, Bind(operands, context_));
    for (const auto& [memory, bytes] : recipe_.scratch_bytes) {
      if (buffers.contains(memory)) continue;
      HONE_ASSIGN_OR_RETURN(buffers[memory], context_.Scratch(memory, bytes));
    }
    for (size_t i = 0; i < kernels_.size(); ++i) {
      if (recipe_.launches[i].constant() && operands.prepared != nullptr) continue;
      HONE_RETURN_IF_ERROR(Enqueue(i, buffers, events ? &events->emplace_back() : nullptr));
    }
    return absl::OkStatus();
  }

  absl::Status Enqueue(size_t index, Bindings& buffers, cl::Event* event) {
    const gpu::Launch& launch = recipe_.launches[index];
    for (cl_uint i = 0; i < launch.arguments.size(); ++i) {
      const gpu::Argument& argument = launch.arguments[i];
      const cl_int error = SetArgument(kernels_[index], i, argument, buffers);
      if (error == CL_INVALID_ARG_SIZE || error == CL_INVALID_ARG_VALUE ||
          error == CL_INVALID_MEM_OBJECT) {
        return Internal("the argument ", argument.name, " does not have the type that ",
                        launch.kernel, " takes in place ", i + 1);
      }
      if (error)
        return StatusOf(error, absl::StrCat("passing ", argument.name, " to ", launch.kernel));
    }
    const auto [y, z] = launch.group_size_yz;
    const cl::NDRange items(launch.groups * launch.group_size, launch.groups_yz[0] * y,
                            launch.groups_yz[1] * z);
    const cl_int error =
        context_.queue().enqueueNDRangeKernel(kernels_[index], cl::NullRange, items,
                                              cl::NDRange(launch.group_size, y, z), nullptr, event);
    return error == CL_SUCCESS ? absl::OkStatus() : StatusOf(error, "launching " + launch.kernel);
  }

  // Waits even after a failure, since the caller may then free buffers that are in use.
  absl::Status Finish(absl::Status status) {
    status.Update(context_.Finish("running a kernel"));
    if (!status.ok()) context_.DropScratch();
    return status;
  }

  Context& context_;
  const gpu::Recipe& recipe_;
  Kernels& kernels_;
  const std::lock_guard<std::mutex> lock_;
};

class RecipePlan : public Plan {
 public:
  RecipePlan(OpenClDevice& device, gpu::Recipe recipe)
      : device_(device), recipe_(std::move(recipe)), preparation_(recipe_.Preparation()) {}

  absl::Status Build() {
    return device_.Use([&](Context& context) { return KernelsIn(context).status(); });
  }

  absl::StatusOr<double> RunAll(absl::Span<const Operands> calls) override {
    for (const auto& [memory, bytes] : recipe_.scratch_bytes) {
      HONE_RETURN_IF_ERROR(device_.CheckBufferSize(bytes));
    }
    absl::StatusOr<double> total;
    HONE_RETURN_IF_ERROR(Launching([&](Launcher& launcher) {
      const bool bursts = device_.unprobed().is_gpu && calls.size() > 1;
      total = bursts ? launcher.RunInBursts(calls) : launcher.Run(calls);
      return total.status();
    }));
    return total;
  }

  absl::StatusOr<std::unique_ptr<Buffer>> Prepare(const Operands& operands) override {
    const auto launch = std::ranges::find_if(recipe_.launches, &gpu::Launch::constant);
    if (launch == recipe_.launches.end()) return std::unique_ptr<Buffer>();
    HONE_ASSIGN_OR_RETURN(auto packed, device_.Allocate(preparation_.bytes));
    Operands with_packed = operands;
    with_packed.prepared = packed.get();
    HONE_RETURN_IF_ERROR(Launching([&](Launcher& launcher) {
      return launcher.RunOne(launch - recipe_.launches.begin(), with_packed);
    }));
    return packed;
  }

  Preparation preparation() const override { return preparation_; }

  int64_t scratch_bytes(bool prepared) const override {
    int64_t total = prepared ? -preparation_.bytes : 0;
    for (const auto& [memory, bytes] : recipe_.scratch_bytes) total += bytes;
    return total;
  }

 private:
  using KeptKernels = Context::Kept<Kernels>;

  // Builds them again if the plan's were lost with an earlier context.
  absl::StatusOr<std::shared_ptr<const KeptKernels>> KernelsIn(Context& context) {
    const std::lock_guard lock(mutex_);
    if (kernels_ && kernels_->In(context)) return kernels_;
    const std::string options = absl::StrReplaceAll(recipe_.build_options, {{"\n", " "}});
    HONE_ASSIGN_OR_RETURN(const cl::Program program,
                          context.programs().Get(recipe_.Source(), options));
    Kernels kernels;
    for (const gpu::Launch& launch : recipe_.launches) {
      cl_int error;
      kernels.emplace_back(program, launch.kernel.c_str(), &error);
      if (error == CL_INVALID_KERNEL_NAME) {
        return Internal("the source has no kernel named ", launch.kernel, "; it has '",
                        program.getInfo<CL_PROGRAM_KERNEL_NAMES>().c_str(), "'");
      }
      HONE_RETURN_IF_ERROR(StatusOf(error, "creating the kernel " + launch.kernel));
      if (const size_t takes = kernels.back().getInfo<CL_KERNEL_NUM_ARGS>();
          takes != launch.arguments.size()) {
        return Internal("the kernel ", launch.kernel, " takes ", takes, " arguments, and is given ",
                        launch.arguments.size());
      }
      const int64_t items = launch.group_size * launch.group_size_yz[0] * launch.group_size_yz[1];
      if (const int64_t most = device_.MostItems(kernels.back()); items > most) {
        return Internal("the kernel ", launch.kernel, " needs work groups of ", items,
                        " items, and as built it can have ", most);
      }
    }
    return kernels_ = std::make_shared<const KeptKernels>(context, std::move(kernels));
  }

  absl::Status Launching(absl::FunctionRef<absl::Status(Launcher&)> work) {
    return device_.Use([&](Context& context) -> absl::Status {
      HONE_ASSIGN_OR_RETURN(const std::shared_ptr<const KeptKernels> kernels, KernelsIn(context));
      Launcher launcher(context, recipe_, *kernels->In(context));
      return work(launcher);
    });
  }

  OpenClDevice& device_;
  const gpu::Recipe recipe_;
  const Preparation preparation_;
  std::mutex mutex_;
  std::shared_ptr<const KeptKernels> kernels_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Plan>> OpenClDevice::Build(gpu::Recipe recipe) {
  auto plan = std::make_unique<RecipePlan>(*this, std::move(recipe));
  HONE_RETURN_IF_ERROR(plan->Build());
  return plan;
}

}  // namespace hone::opencl
