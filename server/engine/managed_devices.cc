#include "server/engine/managed_devices.h"

#include <spdlog/spdlog.h>

#include "absl/strings/str_join.h"
#include "base/status.h"
#include "kernels/core/catalog.h"
#include "kernels/discovery.h"
#include "tuner/trial_runner.h"

namespace hone {
namespace {

// If no worker can do it, this process may, unless that is what crashed the worker.
std::optional<DeviceInfo> ProbeInWorker(const TunerOptions& options, const DeviceInfo& unprobed) {
  const absl::StatusOr<DeviceInfo> probed = Tuner(unprobed, options).Probe();
  if (probed.ok()) return *probed;
  if (!IsDriverFault(probed.status())) return std::nullopt;
  spdlog::warn("{} gets only portable kernels: {}", unprobed.id,
               std::string(probed.status().message()));
  return unprobed;
}

}  // namespace

absl::StatusOr<ManagedDevices> ManagedDevices::Discover(const TunerOptions& options) {
  DeviceOptions how = options.device;
  how.probe = std::bind_front(ProbeInWorker, options);
  Discovery found = DiscoverDevices(how);
  ManagedDevices devices;
  devices.notes_ = std::move(found.notes);
  for (std::unique_ptr<Device>& device : found.devices) {
    ManagedDevice& managed = *devices.all_.emplace_back(std::make_unique<ManagedDevice>());
    managed.device = std::move(device);
    const DeviceInfo& info = managed.unprobed();
    HONE_ASSIGN_OR_RETURN(managed.lease, Lease::Open(options.lease_directory, info));
    managed.models = {managed.model = info.Model()};
    if (info.ReleasedModel() != managed.model) managed.models.push_back(info.ReleasedModel());
  }
  return devices;
}

absl::StatusOr<ManagedDevice*> ManagedDevices::Find(absl::string_view device,
                                                    const Problem* problem,
                                                    absl::string_view family) const {
  const auto if_able = [&](ManagedDevice& managed) -> absl::StatusOr<ManagedDevice*> {
    if (!problem || CanRun(*problem, managed.info())) return &managed;
    if (problem->user() && !problem->families().empty()) {
      const Family& own = *problem->families()[0].family;
      // Of the devices that "auto" has passed over, one of its own kind has the better reason.
      const DeviceInfo* info = &managed.info();
      for (const auto& other : all_) {
        if (IsAuto(device) && own.RunsOn(other->unprobed().backend)) info = &other->info();
      }
      if (const absl::Status why = own.Supports(*problem, *info); !why.ok())
        return InvalidArgument(own.name(), " cannot run on ", info->id, ": ", why.message());
    }
    return InvalidArgument("no family of ", problem->op().name, " runs this problem on ",
                           managed.info().id);
  };
  if (IsAuto(device)) {
    const Family* named = problem ? FindFamily(*problem, family) : nullptr;
    ManagedDevice* first = nullptr;
    for (const auto& managed : all_) {
      if (named && !named->RunsOn(managed->unprobed().backend)) continue;
      if (!managed->SuitsAuto() || !if_able(*managed).ok()) continue;
      if (managed->unprobed().is_gpu) {
        if (managed->device->Wake().ok()) return managed.get();
        continue;
      }
      if (!first) first = managed.get();
    }
    return if_able(first ? *first : cpu());
  }
  absl::Status unable;
  for (const auto& managed : all_) {
    if (device == "gpu" ? !managed->unprobed().is_gpu : managed->unprobed().id != device) continue;
    absl::StatusOr<ManagedDevice*> able = if_able(*managed);
    if (able.ok()) return able;
    unable.Update(able.status());
  }
  HONE_RETURN_IF_ERROR(unable);
  std::string message = absl::StrCat(
      device == "gpu" ? "no device is a GPU" : absl::StrCat("unknown device '", device, "'"),
      "; the devices are ", absl::StrJoin(all_, ", ", [](std::string* out, const auto& managed) {
        absl::StrAppend(out, managed->unprobed().id);
      }));
  for (const std::string& note : notes_) absl::StrAppend(&message, "; ", note);
  return NotFound(message);
}

std::vector<std::string> ManagedDevices::Down() const {
  std::vector<std::string> ids;
  for (const auto& managed : all_) {
    if (managed->device->IsDown()) ids.push_back(managed->unprobed().id);
  }
  return ids;
}

ManagedDevice* ManagedDevices::WithModel(absl::string_view model, absl::string_view id) const {
  ManagedDevice* found = nullptr;
  for (const auto& managed : all_) {
    if (std::ranges::count(managed->models, model) > 0 && (!found || managed->unprobed().id == id))
      found = managed.get();
  }
  return found;
}

}  // namespace hone
