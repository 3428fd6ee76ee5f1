#include "kernels/backends/cuda/cuda_device.h"

#include "absl/strings/escaping.h"
#include "base/status.h"
#include "kernels/backends/cuda/dialect.cl.inc"
#include "kernels/backends/cuda/standard.cl.inc"
#include "kernels/backends/gpu/runtime/binary_folder.h"

namespace hone::cuda {
namespace {

constexpr int kOldestDriver = 12000;
constexpr int kOldestArchitecture = 75;

int ArchitectureOf(int card) { return 10 * AttributeOf(card, kMajor) + AttributeOf(card, kMinor); }

absl::Status AddDevices(const DeviceOptions& options, Discovery& found) {
  const Driver& driver = Driver::Get();
  int version = 0, count = 0;
  HONE_RETURN_IF_ERROR(driver.Init(0));
  HONE_RETURN_IF_ERROR(driver.Version(&version));
  if (version < kOldestDriver)
    return FailedPrecondition("the driver has CUDA ", version / 1000, ", and hone needs 12");
  HONE_ASSIGN_OR_RETURN(const Compiler compiler, Compiler::Load(version / 1000));
  HONE_RETURN_IF_ERROR(driver.DeviceCount(&count));
  for (int card = 0; card < count; ++card) {
    if (ArchitectureOf(card) < kOldestArchitecture) {
      found.notes.push_back(absl::StrCat("cuda:", card, " is left out: it is older than Turing"));
    } else {
      found.devices.push_back(std::make_unique<CudaDevice>(card, version, compiler, options));
    }
  }
  return absl::OkStatus();
}

}  // namespace

Discovery DiscoverDevices(const DeviceOptions& options) {
  Discovery found;
  if (!Driver::Get().Version.address) return found;
  if (const absl::Status added = AddDevices(options, found); !added.ok())
    found.notes.push_back(absl::StrCat("there is no CUDA device: ", added.message()));
  return found;
}

CudaDevice::CudaDevice(int card, int driver_version, Compiler compiler,
                       const DeviceOptions& options)
    : card_(card),
      architecture_(ArchitectureOf(card)),
      // Graphs can hold such launches from CUDA 12.3 on.
      overlaps_(architecture_ >= 90 && driver_version >= 12030),
      compiler_(std::move(compiler)),
      program_cache_(options.program_cache) {
  char name[256] = {}, uuid[16] = {};
  size_t memory = 0;
  Driver::Get().DeviceName(name, sizeof name - 1, card).IgnoreError();
  Driver::Get().DeviceUuid(uuid, card).IgnoreError();
  Driver::Get().DeviceMemory(&memory, card).IgnoreError();
  info_ = {.id = absl::StrCat("cuda:", card),
           .backend = Backend::kCuda,
           .is_gpu = true,
           .vendor = "NVIDIA Corporation",
           .name = name,
           .driver = absl::StrCat("CUDA ", driver_version / 1000, ".", driver_version % 1000 / 10,
                                  ", NVRTC ", compiler_.version()),
           .compute_units = AttributeOf(card, kMultiprocessors),
           .isa = absl::StrCat("sm_", architecture_),
           .location = absl::BytesToHexString({uuid, sizeof uuid}),
           .exclusive = IsExclusive(card),
           .memory_bytes = static_cast<int64_t>(memory),
           .max_buffer_bytes = static_cast<int64_t>(memory),
           .last_level_cache_bytes = AttributeOf(card, kL2Bytes),
           .max_work_group = AttributeOf(card, kMostThreads),
           // A kernel's small variables, and the alignment of its pool, take some.
           .local_memory_bytes = AttributeOf(card, kMostSharedBytes) - 1024,
           .features = {gpu::kPtx}};
  if (architecture_ >= 80) info_.features.insert(gpu::kMma);
  if (architecture_ == 90) info_.features.insert(gpu::kWgmma);
}

absl::StatusOr<std::shared_ptr<Context>> CudaDevice::CurrentContext() {
  const std::lock_guard lock(mutex_);
  if (!context_) {
    absl::StatusOr<std::shared_ptr<Context>> made = Context::Create(card_);
    if (!made.ok())
      return Unavailable(info_.id, " cannot be opened (", made.status().message(), ")");
    context_ = *std::move(made);
  }
  if (!context_->lost()) return context_;
  return Aborted(info_.id, " has failed, and CUDA gives a process no second context; restart it");
}

bool CudaDevice::IsDown() {
  const std::lock_guard lock(mutex_);
  return context_ && context_->lost();
}

void CudaDevice::Vacate() {
  const std::lock_guard lock(mutex_);
  if (context_.use_count() == 1) context_ = nullptr;
}

void CudaDevice::FreeScratch() {
  const absl::StatusOr<std::shared_ptr<Context>> context = CurrentContext();
  const auto drop = [&](Handle) { return (*context)->DropScratch(), absl::OkStatus(); };
  if (context.ok()) (*context)->Finish(drop).IgnoreError();
}

absl::StatusOr<std::shared_ptr<const std::string>> CudaDevice::BinaryOf(const std::string& source,
                                                                        const gpu::Recipe* users) {
  const std::string program =
      users ? absl::StrCat(users->build_options, "\n\n", users->launches[0].kernel, "\n", source)
            : source;
  return binaries_.Get(program, [&]() -> absl::StatusOr<std::shared_ptr<const std::string>> {
    const std::string key =
        absl::StrCat(info_.isa, info_.driver, users ? kStandardSource : kDialectSource, program);
    std::optional<std::string> binary = gpu::LoadBinary(program_cache_, key);
    if (!binary) {
      HONE_ASSIGN_OR_RETURN(
          binary, users ? compiler_.CompileUsers(source, architecture_, users->build_options,
                                                 users->launches[0].kernel)
                        : compiler_.Compile(source, architecture_));
      gpu::SaveBinary(program_cache_, key, *binary);
    }
    return std::make_shared<const std::string>(*std::move(binary));
  });
}

}  // namespace hone::cuda
