// What ONNX Runtime finds in the library: a factory that offers the provider for the CPU.

#include <cstdlib>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "base/status.h"
#include "embed/onnx/boundary.h"
#include "embed/onnx/provider.h"

namespace hone::onnx {
namespace {

absl::StatusOr<Settings> SettingsOf(Ort::ConstSessionOptions options, const std::string& version) {
  const auto option = [&](const char* name, const char* absent) {
    const std::string key = absl::StrCat("ep.", absl::AsciiStrToLower(kProviderName), ".", name);
    const std::string given = options.GetConfigEntryOrDefault(key.c_str(), "");
    return given.empty() && absent ? absent : given;
  };
  Settings settings = {.runtime = "ONNX Runtime " + version,
                       .cache = option("cache", std::getenv("HONE_CACHE")),
                       .trial = option("trial", ""),
                       .trace = option("trace", "")};
  const std::string threads = option("threads", "0");
  if (!absl::SimpleAtoi(threads, &settings.threads) || settings.threads < 0)
    return InvalidArgument("the option threads is '", threads, "', which is not a count");
  if (!settings.trace.empty() && !std::ofstream(settings.trace, std::ios::app))
    return InvalidArgument("cannot write the trace to ", settings.trace);
  return settings;
}

struct Factory final : OrtEpFactory {
  explicit Factory(std::string version) : OrtEpFactory{kApiVersion}, version(std::move(version)) {
    GetName = [](const OrtEpFactory*) noexcept -> const char* { return kProviderName; };
    GetVendor = [](const OrtEpFactory*) noexcept { return "hone"; };
    GetVendorId = [](const OrtEpFactory*) noexcept { return 0U; };
    GetVersion = [](const OrtEpFactory*) noexcept { return HONE_VERSION; };
    GetSupportedDevices = Offer;
    CreateEp = Create;
    ReleaseEp = [](OrtEpFactory*, OrtEp* made) noexcept { delete static_cast<Provider*>(made); };
    // Its tensors are ONNX Runtime's own, in the host's memory.
    CreateDataTransfer = [](OrtEpFactory*, OrtDataTransferImpl** none) noexcept -> OrtStatus* {
      *none = nullptr;
      return nullptr;
    };
    IsStreamAware = [](const OrtEpFactory*) noexcept { return false; };
  }

  static OrtStatus* Offer(OrtEpFactory* self, const OrtHardwareDevice* const* devices, size_t count,
                          OrtEpDevice** offers, size_t room, size_t* offered) noexcept {
    *offered = 0;
    for (size_t i = 0; i < count && room > 0; ++i) {
      if (Ort::GetApi().HardwareDevice_Type(devices[i]) != OrtHardwareDeviceType_CPU) continue;
      *offered = 1;
      return Ort::GetEpApi().CreateEpDevice(self, devices[i], nullptr, nullptr, offers);
    }
    return nullptr;
  }

  static OrtStatus* Create(OrtEpFactory* self, const OrtHardwareDevice* const* /*devices*/,
                           const OrtKeyValuePairs* const* /*metadata*/, size_t /*count*/,
                           const OrtSessionOptions* options, const OrtLogger* logger,
                           OrtEp** made) noexcept {
    return Guarded([&]() -> absl::Status {
      HONE_ASSIGN_OR_RETURN(
          const Settings settings,
          SettingsOf(Ort::ConstSessionOptions(options), static_cast<Factory*>(self)->version));
      HONE_ASSIGN_OR_RETURN(Choices choices, Choices::Read(settings));
      *made = new Provider(settings, std::move(choices), logger);
      return absl::OkStatus();
    });
  }

  const std::string version;  // ONNX Runtime's
};

}  // namespace

extern "C" OrtStatus* CreateEpFactories(const char* /*name*/, const OrtApiBase* base,
                                        const OrtLogger* /*logger*/, OrtEpFactory** factories,
                                        size_t /*room*/, size_t* count) {
  const OrtApi* const api = base->GetApi(ORT_API_VERSION);
  if (!api) {
    const std::string needs =
        absl::StrCat("hone needs ONNX Runtime 1.", ORT_API_VERSION, " or later");
    return base->GetApi(1)->CreateStatus(ORT_FAIL, needs.c_str());
  }
  Ort::InitApi(api);
  factories[0] = new Factory(base->GetVersionString());
  *count = 1;
  return nullptr;
}

extern "C" OrtStatus* ReleaseEpFactory(OrtEpFactory* factory) {
  delete static_cast<Factory*>(factory);
  return nullptr;
}

}  // namespace hone::onnx
