// Runs a recipe through CUDA, on hone's own stream or on the caller's.

#include <algorithm>
#include <bit>

#include "base/status.h"
#include "kernels/backends/cuda/cuda_device.h"
#include "kernels/backends/gpu/runtime/gate.cl.inc"

namespace hone::cuda {
namespace {

using gpu::Memory;

constexpr size_t kMostArguments = 64;
constexpr size_t kMostTensorMaps = 8;

using Kernels = std::vector<Handle>;  // one for each launch

// A call's buffers as addresses.
struct Addresses {
  explicit Addresses(const Operands& operands)
      : prepared(operands.prepared ? AddressOf(*operands.prepared) : nullptr) {
    for (const Buffer* input : operands.inputs) inputs.push_back(AddressOf(*input));
    for (const Buffer* output : operands.outputs) outputs.push_back(AddressOf(*output));
  }

  absl::InlinedVector<void*, 4> inputs, outputs;
  void* prepared;
};

// The driver reads what the kernel takes, however much it is given.
absl::Status CheckArguments(Handle kernel, const gpu::Launch& launch) {
  const auto& parameter_of = Driver::Get().ParameterOf;
  if (!parameter_of.address) return absl::OkStatus();
  size_t takes = 0;
  for (size_t offset = 0, size = 0; parameter_of(kernel, takes, &offset, &size).ok(); ++takes) {
    if (takes >= launch.arguments.size()) continue;
    const gpu::Argument& argument = launch.arguments[takes];
    const auto* bytes = std::get_if<Bytes>(&argument.value);
    if (const size_t given = bytes ? bytes->size() : sizeof(void*); given != size) {
      return Internal("the argument ", argument.name, " has ", given,
                      " bytes, and the kernel takes ", size);
    }
  }
  if (takes == launch.arguments.size()) return absl::OkStatus();
  return Internal("the kernel takes ", takes, " arguments, and is given ", launch.arguments.size());
}

absl::Status Encode(const gpu::TensorMap& map, void* memory, void* encoded) {
  constexpr int kOfBytes = 0, kNotInterleaved = 0, kFetches128Bytes = 2, kFillsWithZeros = 0;
  constexpr unsigned kSteps[] = {1, 1, 1, 1};
  unsigned box[4];
  std::ranges::copy(map.box, box);
  const int swizzle = map.swizzled ? std::countr_zero(box[0] / 16) : 0;
  return Driver::Get().EncodeTensorMap(
      encoded, kOfBytes, 4, static_cast<std::byte*>(memory) + map.offset, map.sizes.data(),
      &map.strides[1], box, kSteps, kNotInterleaved, swizzle, kFetches128Bytes, kFillsWithZeros);
}

class CudaPlan : public Plan {
 public:
  CudaPlan(CudaDevice& device, gpu::Recipe recipe, std::shared_ptr<const std::string> binary)
      : device_(device), recipe_(std::move(recipe)), binary_(std::move(binary)) {
    // Scratch is one block. The packed B comes last, since a call may bring its own.
    for (const bool packed_b : {false, true}) {
      prepared_scratch_bytes_ = scratch_bytes_;
      for (const auto& [memory, bytes] : recipe_.scratch_bytes) {
        if ((memory == Memory::kPackedB) != packed_b) continue;
        offsets_[memory] = std::exchange(scratch_bytes_, scratch_bytes_ + RoundUp(bytes, 256));
      }
    }
  }

  absl::StatusOr<double> RunAll(absl::Span<const Operands> calls) override {
    HONE_ASSIGN_OR_RETURN(const std::shared_ptr<Context> context, device_.CurrentContext());
    HONE_ASSIGN_OR_RETURN(const Kernels kernels, Load(*context));
    const size_t burst = std::max<size_t>(1, gpu::kLaunchesABurst / kernels.size());
    double total = 0;
    HONE_RETURN_IF_ERROR(context->Finish([&](Handle stream) -> absl::Status {
      const bool prepared = std::ranges::all_of(calls, &Operands::prepared);
      HONE_ASSIGN_OR_RETURN(void* const scratch, context->Scratch(scratch_bytes(prepared)));
      if (recipe_.is_users) {
        HONE_RETURN_IF_ERROR(CheckArguments(kernels[0], recipe_.launches[0]));
        HONE_RETURN_IF_ERROR(FillSymbols(kernels[0], Addresses(calls[0]), stream));
      }
      for (size_t first = 0; first < calls.size(); first += burst) {
        const absl::Span<const Operands> some = calls.subspan(first, burst);
        if (calls.size() > 1 || recipe_.is_users)
          HONE_RETURN_IF_ERROR(Hold(*context, stream, some.size() * kernels.size() + 2));
        const auto enqueue = [&]() -> absl::Status {
          for (const Operands& operands : some) {
            const Addresses at(operands);
            HONE_RETURN_IF_ERROR(
                Launch(*context, kernels, {at.inputs, at.outputs, at.prepared, scratch, stream}));
          }
          return absl::OkStatus();
        };
        HONE_ASSIGN_OR_RETURN(const double microseconds, context->Time(enqueue));
        total += microseconds;
      }
      return absl::OkStatus();
    }));
    return total;
  }

  absl::StatusOr<std::unique_ptr<Buffer>> Prepare(const Operands& operands) override {
    if (preparation().layout.empty()) return std::unique_ptr<Buffer>();
    HONE_ASSIGN_OR_RETURN(auto packed, device_.Allocate(preparation().bytes));
    HONE_ASSIGN_OR_RETURN(const std::shared_ptr<Context> context, device_.CurrentContext());
    HONE_ASSIGN_OR_RETURN(const Kernels kernels, Load(*context));
    HONE_RETURN_IF_ERROR(context->Finish([&](Handle stream) {
      const Addresses at(operands);
      return Launch(*context, kernels, {at.inputs, {}, AddressOf(*packed), nullptr, stream}, true);
    }));
    return packed;
  }

  Preparation preparation() const override { return recipe_.Preparation(); }

  int64_t scratch_bytes(bool prepared) const override {
    return prepared ? prepared_scratch_bytes_ : scratch_bytes_;
  }

  absl::Status ReadyToEnqueue() override {
    HONE_ASSIGN_OR_RETURN(const std::shared_ptr<Context> context, device_.CurrentContext());
    HONE_ASSIGN_OR_RETURN(kernels_, Load(*context));
    // A caller's graph may outlive the plan and the device, so the context is never given back.
    context_ = (new std::shared_ptr(context))->get();
    return absl::OkStatus();
  }

  absl::Status Enqueue(const Call& call) const override {
    const Context::Current current(*context_);
    const int64_t bytes = scratch_bytes(call.prepared != nullptr);
    if (call.scratch || bytes == 0) return Launch(*context_, kernels_, call);
    Call whole = call;
    HONE_RETURN_IF_ERROR(Driver::Get().AllocateOnStream(&whole.scratch, bytes, call.stream));
    absl::Status launched = Launch(*context_, kernels_, whole);
    launched.Update(Driver::Get().FreeOnStream(whole.scratch, call.stream));
    return launched;
  }

  absl::Status EnqueuePrepare(const Call& call) const override {
    const Context::Current current(*context_);
    return Launch(*context_, kernels_, call, /*preparing=*/true);
  }

 private:
  absl::StatusOr<Kernels> Load(Context& context) const {
    constexpr int kMostDynamicSharedBytes = 8;
    const Context::Current current(context);
    Kernels kernels;
    for (const gpu::Launch& launch : recipe_.launches) {
      HONE_ASSIGN_OR_RETURN(kernels.emplace_back(), context.Kernel(*binary_, launch.kernel));
      HONE_RETURN_IF_ERROR(Driver::Get().SetKernelAttribute(kernels.back(), kMostDynamicSharedBytes,
                                                            static_cast<int>(launch.pool_bytes)));
    }
    return kernels;
  }

  absl::Status FillSymbols(Handle kernel, const Addresses& at, Handle stream) const {
    const Driver& driver = Driver::Get();
    Handle module = nullptr;
    HONE_RETURN_IF_ERROR(driver.ModuleOf(&module, kernel));
    for (const auto& [name, memory, bytes, optional] : recipe_.symbols) {
      void* place = nullptr;
      size_t room = 0;
      if (!driver.FindSymbol(&place, &room, module, name.c_str()).ok()) {
        if (optional) continue;
        return Internal("the program has no __constant__ or __device__ variable ", name);
      }
      if (bytes > room)
        return Internal("the variable ", name, " has ", room, " bytes, and is given ", bytes);
      HONE_RETURN_IF_ERROR(
          driver.Copy(place, Locate(memory, {at.inputs, at.outputs}), bytes, stream));
    }
    return absl::OkStatus();
  }

  // Keeps the stream busy while the host queues that many launches.
  absl::Status Hold(Context& context, Handle stream, size_t launches) const {
    HONE_ASSIGN_OR_RETURN(const auto binary, device_.BinaryOf(kGateSource));
    HONE_ASSIGN_OR_RETURN(const Handle gate, context.Kernel(*binary, "gate"));
    int steps = static_cast<int>(launches) * gpu::kGateStepsALaunch;
    void* never = nullptr;
    const void* arguments[] = {&steps, &never};
    const LaunchConfig config = {{1, 1, 1}, {1, 1, 1}, 0, stream};
    return Driver::Get().Launch(&config, gate, arguments, nullptr);
  }

  // Null for memory that the call lacks.
  void* Locate(Memory memory, const Call& call) const {
    if (memory.role == Memory::kInput || memory.role == Memory::kOutput) {
      const auto given = memory.role == Memory::kInput ? call.inputs : call.outputs;
      return memory.index < given.size() ? given[memory.index] : nullptr;
    }
    if (memory == Memory::kPackedB && call.prepared) return call.prepared;
    const auto offset = offsets_.find(memory);
    return offset == offsets_.end() ? nullptr
                                    : static_cast<std::byte*>(call.scratch) + offset->second;
  }

  absl::Status Launch(Context& context, const Kernels& kernels, const Call& call,
                      bool preparing = false) const {
    void* zeroed = nullptr;
    if (const auto wanted = recipe_.scratch_bytes.find(Memory::kZeroed);
        !preparing && wanted != recipe_.scratch_bytes.end()) {
      zeroed = context.Zeroed(call.stream, wanted->second);
      if (!zeroed) {
        zeroed = Locate(Memory::kZeroed, call);
        HONE_RETURN_IF_ERROR(Driver::Get().Fill(zeroed, 0, wanted->second, call.stream));
      }
    }
    for (size_t index = 0; index < kernels.size(); ++index) {
      const gpu::Launch& launch = recipe_.launches[index];
      if (call.prepared && launch.constant() != preparing) continue;
      void* addresses[kMostArguments];
      const void* arguments[kMostArguments];
      alignas(64) std::byte encoded[kMostTensorMaps][gpu::TensorMap::kBytes];
      for (size_t i = 0; i < launch.arguments.size(); ++i) {
        const auto& value = launch.arguments[i].value;
        if (const auto* memory = std::get_if<Memory>(&value)) {
          addresses[i] = memory->role == Memory::kZeroed ? zeroed : Locate(*memory, call);
          arguments[i] = &addresses[i];
        } else if (const auto* fields = std::get_if<std::vector<int64_t>>(&value)) {
          arguments[i] = fields->data();
        } else if (const auto* bytes = std::get_if<Bytes>(&value)) {
          arguments[i] = bytes->data();
        } else if (const auto* maps = std::get_if<std::vector<gpu::TensorMap>>(&value)) {
          for (auto* to = encoded; const gpu::TensorMap& map : *maps)
            HONE_RETURN_IF_ERROR(Encode(map, Locate(map.memory, call), to++));
          arguments[i] = encoded;
        } else {
          arguments[i] =
              std::visit([](const auto& number) -> const void* { return &number; }, value);
        }
      }
      LaunchConfig config = {{static_cast<unsigned>(launch.groups)},
                             {static_cast<unsigned>(launch.group_size)},
                             static_cast<unsigned>(launch.pool_bytes),
                             call.stream,
                             &kMayOverlap,
                             launch.overlaps && device_.overlaps()};
      std::ranges::copy(launch.groups_yz, config.grid + 1);
      std::ranges::copy(launch.group_size_yz, config.block + 1);
      HONE_RETURN_IF_ERROR(Driver::Get().Launch(&config, kernels[index], arguments, nullptr));
    }
    return absl::OkStatus();
  }

  CudaDevice& device_;
  const gpu::Recipe recipe_;
  const std::shared_ptr<const std::string> binary_;
  std::map<Memory, int64_t> offsets_;
  int64_t scratch_bytes_ = 0;
  int64_t prepared_scratch_bytes_ = 0;

  // From ReadyToEnqueue.
  Context* context_ = nullptr;
  Kernels kernels_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Plan>> CudaDevice::Build(gpu::Recipe recipe) {
  for (const gpu::Launch& launch : recipe.launches) {
    if (launch.arguments.size() > kMostArguments)
      return InvalidArgument(launch.kernel, " has over ", kMostArguments, " arguments");
  }
  HONE_ASSIGN_OR_RETURN(auto binary,
                        BinaryOf(recipe.Source(), recipe.is_users ? &recipe : nullptr));
  if (recipe.is_users) recipe.launches[0].kernel = binary->substr(binary->rfind('\0') + 1);
  return std::make_unique<CudaPlan>(*this, std::move(recipe), std::move(binary));
}

}  // namespace hone::cuda
