#include "vicinal/onnxruntime/memory.hpp"

#include <bit>
#include <map>
#include <mutex>

#include "vicinal/core/staging.hpp"
#include "vicinal/import/onnx/tensors.hpp"
#include "vicinal/onnxruntime/status.hpp"

namespace vicinal::ort {
namespace {

/// Empty for another maker's device.
std::optional<Device> find_device(const OrtMemoryDevice* memory) noexcept {
  const OrtEpApi& api = *Ort::GetApi().GetEpApi();
  if (api.MemoryDevice_GetDeviceType(memory) == OrtMemoryInfoDeviceType_CPU ||
      api.MemoryDevice_GetMemoryType(memory) == OrtDeviceMemoryType_HOST_ACCESSIBLE) {
    return Device::cpu();
  }
  if (api.MemoryDevice_GetVendorId(memory) != nvidia) return std::nullopt;
  return Device::cuda(static_cast<int>(api.MemoryDevice_GetDeviceId(memory)));
}

Device device_of(const OrtMemoryDevice* memory) {
  if (const std::optional<Device> device = find_device(memory)) return *device;
  throw InputError("a value lies on a device that is neither the CPU nor an NVIDIA GPU");
}

Device device_of(const OrtValue* value) {
  return device_of(Ort::GetEpApi().Value_GetMemoryDevice(value));
}

void* handle_of(OrtSyncStream* stream) {
  return stream != nullptr ? Ort::GetApi().SyncStream_GetHandle(stream) : nullptr;
}

struct Gpu {
  explicit Gpu(Device device) : context(device) {}
  Context context;
  Staging staging{context};
};

/// Lends a GPU's one context, on that stream or else on its own.
void with_gpu(Device device, void* stream, const std::function<void(Gpu&)>& use) {
  struct Shared {
    std::mutex mutex;
    std::optional<Gpu> gpu;
  };
  // Never destroyed, since the runtime may free values after this library's statics have gone.
  static auto& all = *new std::vector<Shared>(gpu_count());
  auto& [mutex, gpu] = all.at(device.index);
  const std::scoped_lock lock(mutex);
  if (!gpu) gpu.emplace(device);
  const OnStream here(gpu->context, stream != nullptr ? stream : gpu->context.backend().stream());
  use(*gpu);
}

/// Keeps freed blocks, since cudaMalloc and cudaFree take longer than a small model. Another
/// provider frees a block while its stream still uses it, so only that stream gets it again.
class BlockCache : public OrtAllocator {
 public:
  explicit BlockCache(const OrtMemoryInfo* memory)
      : OrtAllocator{}, device_(device_of(Ort::GetEpApi().MemoryInfo_GetMemoryDevice(memory))) {
    version = ORT_API_VERSION;
    Alloc = [](OrtAllocator* self, std::size_t bytes) {
      return self->AllocOnStream(self, bytes, nullptr);
    };
    Reserve = Alloc;
    AllocOnStream = [](OrtAllocator* self, std::size_t bytes, OrtSyncStream* stream) {
      return static_cast<BlockCache*>(self)->take({handle_of(stream), rounded(bytes)});
    };
    Free = [](OrtAllocator* self, void* data) { static_cast<BlockCache*>(self)->give_back(data); };
    Info = [](const OrtAllocator* self) {
      return memory_of_gpu(static_cast<const BlockCache*>(self)->device_.index);
    };
  }

 private:
  using Fit = std::pair<void*, Index>;  ///< a stream, and bytes
  using Block = std::pair<Fit, std::shared_ptr<std::byte>>;

  /// To one of four sizes in each octave.
  static Index rounded(std::size_t bytes) {
    const auto step = static_cast<Index>(std::bit_floor(bytes) / 4);
    return round_up(std::max<Index>(static_cast<Index>(bytes), 1), std::max<Index>(step, 256));
  }

  void* take(const Fit& fit) {
    const std::scoped_lock lock(mutex_);
    std::shared_ptr<std::byte> data;
    if (const auto kept = free_.extract(fit)) {
      data = kept.mapped();
    } else {
      with_gpu(device_, nullptr, [&](Gpu& gpu) {
        if (gpu.context.available_bytes() < 2 * fit.second) free_.clear();
        data = gpu.context.backend().allocate(fit.second);
      });
    }
    used_[data.get()] = {fit, data};
    return data.get();
  }

  void give_back(void* data) {
    const std::scoped_lock lock(mutex_);
    if (const auto block = used_.extract(data)) free_.insert(block.mapped());
  }

  Device device_;
  std::mutex mutex_;
  std::map<void*, Block> used_;
  std::multimap<Fit, std::shared_ptr<std::byte>> free_;
};

/// Whatever its type.
Tensor bytes_of(const OrtValue* given) {
  const Ort::ConstValue value(given);
  const Shape bytes{static_cast<Index>(value.GetTensorSizeInBytes())};
  return Tensor::borrow(value.GetTensorRawData(), Layout::contiguous(DType::uint8, bytes),
                        device_of(given));
}

void copy_value(const OrtValue* from, OrtValue* to, void* stream) {
  if (Ort::ConstValue(from).GetTensorSizeInBytes() == 0) return;
  with_gpu(device_of(to).is_gpu() ? device_of(to) : device_of(from), stream, [&](Gpu& gpu) {
    gpu.staging.queue_copy(bytes_of(to), bytes_of(from));
    gpu.context.synchronize();
  });
}

}  // namespace

const OrtMemoryInfo* memory_of_gpu(int gpu) {
  static const auto& all = *[] {
    auto* made = new std::vector<Ort::MemoryInfo>;
    for (int index = 0; index < gpu_count(); ++index) {
      made->emplace_back("Cuda", OrtMemoryInfoDeviceType_GPU, nvidia, index,
                         OrtDeviceMemoryType_DEFAULT, 0, OrtDeviceAllocator);
    }
    return made;
  }();
  return all.at(gpu);
}

OrtAllocator* make_allocator(const OrtMemoryInfo* memory) {
  return new BlockCache(memory);
}

void release(OrtAllocator* allocator) {
  delete static_cast<BlockCache*>(allocator);
}

OrtDataTransferImpl* make_transfer() {
  static OrtDataTransferImpl transfer{
      .ort_version_supported = ORT_API_VERSION,
      .Release = [](OrtDataTransferImpl*) noexcept {},
      .CanCopy =
          [](const OrtDataTransferImpl*, const OrtMemoryDevice* from,
             const OrtMemoryDevice* to) noexcept {
            const std::optional<Device> source = find_device(from);
            const std::optional<Device> target = find_device(to);
            return source && target && (source->is_gpu() || target->is_gpu());
          },
      .CopyTensors =
          [](OrtDataTransferImpl*, const OrtValue** from, OrtValue** to, OrtSyncStream** streams,
             std::size_t count) noexcept {
            return status_of([&] {
              for (std::size_t i = 0; i < count; ++i) {
                copy_value(from[i], to[i], streams != nullptr ? handle_of(streams[i]) : nullptr);
              }
            });
          }};
  return &transfer;
}

void finish_stream(Device device, void* stream) {
  if (stream == nullptr || !device.is_gpu()) return;
  with_gpu(device, stream, [](Gpu& gpu) { gpu.context.synchronize(); });
}

Tensor borrowed(const Ort::ConstValue& value) {
  const Ort::TensorTypeAndShapeInfo form = value.GetTensorTypeAndShapeInfo();
  const std::optional<DType> dtype = imported::dtype_of_onnx(form.GetElementType());
  if (!dtype) {
    throw InputError("Vicinal lacks " + imported::describe_onnx_type(form.GetElementType()));
  }
  return Tensor::borrow(value.GetTensorRawData(), Layout::contiguous(*dtype, form.GetShape()),
                        device_of(value));
}

}  // namespace vicinal::ort
