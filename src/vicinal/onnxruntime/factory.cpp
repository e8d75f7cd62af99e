// What ONNX Runtime's RegisterExecutionProviderLibrary looks for.
#include <fmt/format.h>

#include "vicinal/onnxruntime/provider.hpp"
#include "vicinal/onnxruntime/status.hpp"

namespace vicinal::ort {
namespace {

/// A provider's arrays lie in host memory, so to the runtime it is one of the CPU's.
OrtStatus* list_devices(OrtEpFactory* factory, const OrtHardwareDevice* const* hardware,
                        std::size_t count, OrtEpDevice** devices, std::size_t most,
                        std::size_t* found) noexcept {
  *found = 0;
  return status_of([&] {
    for (const OrtHardwareDevice* each : std::span(hardware, count)) {
      if (*found == most || Ort::ConstHardwareDevice(each).Type() != OrtHardwareDeviceType_CPU) {
        continue;
      }
      Ort::ThrowOnError(Ort::GetEpApi().CreateEpDevice(factory, each, nullptr, nullptr, devices));
      *found = 1;
      return;
    }
  });
}

OrtEpFactory make_factory() {
  OrtEpFactory factory{};
  factory.ort_version_supported = ORT_API_VERSION;
  factory.GetName = [](const OrtEpFactory*) noexcept { return provider_name; };
  factory.GetVendor = [](const OrtEpFactory*) noexcept -> const char* { return "Vicinal"; };
  factory.GetVendorId = [](const OrtEpFactory*) noexcept { return std::uint32_t{0}; };
  factory.GetVersion = [](const OrtEpFactory*) noexcept -> const char* { return VICINAL_VERSION; };
  factory.GetSupportedDevices = list_devices;
  factory.CreateEp = [](OrtEpFactory*, const OrtHardwareDevice* const*,
                        const OrtKeyValuePairs* const*, std::size_t,
                        const OrtSessionOptions* session, const OrtLogger* logger,
                        OrtEp** provider) noexcept {
    return status_of([&] {
      *provider = std::make_unique<Provider>(Ort::ConstSessionOptions(session), logger).release();
    });
  };
  factory.ReleaseEp = [](OrtEpFactory*, OrtEp* provider) noexcept {
    delete static_cast<Provider*>(provider);
  };
  factory.CreateAllocator = [](OrtEpFactory*, const OrtMemoryInfo*, const OrtKeyValuePairs*,
                               OrtAllocator** allocator) noexcept -> OrtStatus* {
    *allocator = nullptr;
    return nullptr;
  };
  factory.ReleaseAllocator = [](OrtEpFactory*, OrtAllocator*) noexcept {};
  factory.CreateDataTransfer = [](OrtEpFactory*,
                                  OrtDataTransferImpl** transfer) noexcept -> OrtStatus* {
    *transfer = nullptr;
    return nullptr;
  };
  factory.IsStreamAware = [](const OrtEpFactory*) noexcept { return false; };
  return factory;
}

}  // namespace
}  // namespace vicinal::ort

// NOLINTBEGIN(readability-identifier-naming)
extern "C" [[gnu::visibility("default")]] OrtStatus* CreateEpFactories(
    const char* /*name*/, const OrtApiBase* base, const OrtLogger* /*logger*/,
    OrtEpFactory** factories, std::size_t most, std::size_t* count) {
  const OrtApi* api = base->GetApi(ORT_API_VERSION);
  if (api == nullptr) {
    const std::string refusal = fmt::format(
        "this is ONNX Runtime {}, and Vicinal's provider needs 1.{} or later; upgrade it",
        base->GetVersionString(), ORT_API_VERSION);
    return base->GetApi(1)->CreateStatus(ORT_FAIL, refusal.c_str());
  }
  Ort::InitApi(api);
  static OrtEpFactory factory = vicinal::ort::make_factory();
  *count = std::min<std::size_t>(most, 1);
  std::fill_n(factories, *count, &factory);
  return nullptr;
}

extern "C" [[gnu::visibility("default")]] OrtStatus* ReleaseEpFactory(OrtEpFactory* /*factory*/) {
  return nullptr;
}
// NOLINTEND(readability-identifier-naming)
