// What ONNX Runtime's RegisterExecutionProviderLibrary looks for.
#include <fmt/format.h>

#include "vicinal/onnxruntime/memory.hpp"
#include "vicinal/onnxruntime/provider.hpp"
#include "vicinal/onnxruntime/status.hpp"

namespace vicinal::ort {
namespace {

constexpr const char* gpu_key = "cuda_device_id";  // which the option `device_id` is held against

/// The runtime's own list of GPUs is not in CUDA's order, and in a container it may be empty.
OrtEpDevice* device_for_gpu(OrtEpFactory* factory, int gpu) {
  const OrtEpApi& api = Ort::GetEpApi();
  OrtHardwareDevice* hardware = nullptr;  // kept for good
  Ort::ThrowOnError(api.CreateHardwareDevice(OrtHardwareDeviceType_GPU, nvidia, gpu, "NVIDIA",
                                             nullptr, &hardware));
  Ort::KeyValuePairs metadata;
  metadata.Add(gpu_key, std::to_string(gpu).c_str());
  OrtEpDevice* device = nullptr;
  Ort::ThrowOnError(api.CreateEpDevice(factory, hardware, metadata, nullptr, &device));
  Ort::ThrowOnError(api.EpDevice_AddAllocatorInfo(device, memory_of_gpu(gpu)));
  return device;
}

template <bool takes_gpus>
OrtStatus* list_devices(OrtEpFactory* factory, const OrtHardwareDevice* const* hardware,
                        std::size_t count, OrtEpDevice** devices, std::size_t most,
                        std::size_t* found) noexcept {
  *found = 0;
  return status_of([&] {
    for (int gpu = 0; takes_gpus && gpu < gpu_count() && *found < most; ++gpu) {
      devices[*found] = device_for_gpu(factory, gpu);
      ++*found;
    }
    for (const OrtHardwareDevice* each : std::span(hardware, count)) {
      if (*found > 0 || Ort::ConstHardwareDevice(each).Type() != OrtHardwareDeviceType_CPU) {
        continue;
      }
      Ort::ThrowOnError(Ort::GetEpApi().CreateEpDevice(factory, each, nullptr, nullptr, devices));
      *found = 1;
    }
  });
}

/// The runtime places a session's values before it reads any option, and Python takes a provider's
/// first device. So the CPU has a provider of its own, for machines that have GPUs too.
template <bool takes_gpus>
OrtEpFactory make_factory() {
  static constexpr const char* name =
      takes_gpus ? "VicinalExecutionProvider" : "VicinalCpuExecutionProvider";
  OrtEpFactory factory{};
  factory.ort_version_supported = ORT_API_VERSION;
  factory.GetName = [](const OrtEpFactory*) noexcept { return name; };
  factory.GetVendor = [](const OrtEpFactory*) noexcept -> const char* { return "Vicinal"; };
  factory.GetVendorId = [](const OrtEpFactory*) noexcept { return std::uint32_t{0}; };
  factory.GetVersion = [](const OrtEpFactory*) noexcept -> const char* { return VICINAL_VERSION; };
  factory.GetSupportedDevices = list_devices<takes_gpus>;
  factory.CreateEp = [](OrtEpFactory*, const OrtHardwareDevice* const*,
                        const OrtKeyValuePairs* const* metadata, std::size_t,
                        const OrtSessionOptions* session, const OrtLogger* logger,
                        OrtEp** provider) noexcept {
    return status_of([&] {
      const char* gpu = Ort::ConstKeyValuePairs(metadata[0]).GetValue(gpu_key);
      const Device device = gpu != nullptr ? Device::cuda(std::stoi(gpu)) : Device::cpu();
      *provider =
          std::make_unique<Provider>(name, device, Ort::ConstSessionOptions(session), logger)
              .release();
    });
  };
  factory.ReleaseEp = [](OrtEpFactory*, OrtEp* provider) noexcept {
    delete static_cast<Provider*>(provider);
  };
  factory.CreateAllocator = [](OrtEpFactory*, const OrtMemoryInfo* memory, const OrtKeyValuePairs*,
                               OrtAllocator** allocator) noexcept {
    return status_of([&] { *allocator = memory != nullptr ? make_allocator(memory) : nullptr; });
  };
  factory.ReleaseAllocator = [](OrtEpFactory*, OrtAllocator* allocator) noexcept {
    release(allocator);
  };
  factory.CreateDataTransfer = [](OrtEpFactory*,
                                  OrtDataTransferImpl** transfer) noexcept -> OrtStatus* {
    *transfer = takes_gpus ? make_transfer() : nullptr;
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
  static std::array ours{vicinal::ort::make_factory<true>(), vicinal::ort::make_factory<false>()};
  *count = std::min(most, ours.size());
  for (std::size_t i = 0; i < *count; ++i) factories[i] = &ours.at(i);
  return nullptr;
}

extern "C" [[gnu::visibility("default")]] OrtStatus* ReleaseEpFactory(OrtEpFactory* /*factory*/) {
  return nullptr;
}
// NOLINTEND(readability-identifier-naming)
