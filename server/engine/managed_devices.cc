#include "server/engine/managed_devices.h"

#include "absl/strings/str_join.h"
#include "base/status.h"
#include "kernels/core/catalog.h"
#include "kernels/discovery.h"
#include "tuner/cache_keys.h"

namespace hone {

absl::StatusOr<ManagedDevices> ManagedDevices::Discover(const TunerOptions& options,
                                                        bool cpu_only) {
  Discovery found = cpu_only ? Discovery() : DiscoverDevices(options.device);
  if (cpu_only) {
    HONE_ASSIGN_OR_RETURN(found.devices.emplace_back(), OpenDevice("cpu", options.device));
  }
  ManagedDevices devices;
  devices.notes_ = std::move(found.notes);
  for (std::unique_ptr<Device>& device : found.devices) {
    ManagedDevice& managed = *devices.all_.emplace_back(std::make_unique<ManagedDevice>());
    managed.device = std::move(device);
    HONE_ASSIGN_OR_RETURN(managed.lease, Lease::Open(options.lease_directory, managed.info()));
    managed.model = managed.info().Model();
    managed.is_current = CurrentOn(managed.info());
  }
  return devices;
}

absl::StatusOr<ManagedDevice*> ManagedDevices::Find(absl::string_view device,
                                                    const Problem* problem,
                                                    absl::string_view family) const {
  const auto if_able = [&](ManagedDevice& managed) -> absl::StatusOr<ManagedDevice*> {
    if (!problem || CanRun(*problem, managed.info())) return &managed;
    return InvalidArgument("no family of ", problem->op().name, " runs this problem on ",
                           managed.info().id);
  };
  if (IsAuto(device)) {
    const Family* named = problem ? FindFamily(problem->op(), family) : nullptr;
    ManagedDevice* first = nullptr;
    for (const auto& managed : all_) {
      if (named && named->backend() != managed->info().backend) continue;
      if (managed->device->IsDown() || !if_able(*managed).ok()) continue;
      if (managed->info().is_gpu) return managed.get();
      if (!first) first = managed.get();
    }
    return if_able(first ? *first : cpu());
  }
  for (const auto& managed : all_) {
    if (device == "gpu" ? managed->info().is_gpu : managed->info().id == device)
      return if_able(*managed);
  }
  std::string message = absl::StrCat(
      device == "gpu" ? "no device is a GPU" : absl::StrCat("unknown device '", device, "'"),
      "; the devices are ", absl::StrJoin(all_, ", ", [](std::string* out, const auto& managed) {
        absl::StrAppend(out, managed->info().id);
      }));
  for (const std::string& note : notes_) absl::StrAppend(&message, "; ", note);
  return NotFound(message);
}

std::vector<std::string> ManagedDevices::Down() const {
  std::vector<std::string> ids;
  for (const auto& managed : all_) {
    if (managed->device->IsDown()) ids.push_back(managed->info().id);
  }
  return ids;
}

ManagedDevice* ManagedDevices::WithModel(absl::string_view model, absl::string_view id) const {
  ManagedDevice* found = nullptr;
  for (const auto& managed : all_) {
    if (managed->model == model && (!found || managed->info().id == id)) found = managed.get();
  }
  return found;
}

}  // namespace hone
