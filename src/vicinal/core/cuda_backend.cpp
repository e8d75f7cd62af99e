#include <algorithm>
#include <array>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <string_view>

#include <cuda.h>
#include <fmt/format.h>

#include "vicinal/core/backend.hpp"
#include "vicinal/core/blas.hpp"
#include "vicinal/core/error.hpp"
#include "vicinal/core/host_memory.hpp"
#include "vicinal/core/lazy_library.hpp"

namespace vicinal {
namespace {

using cuda::check;
using cuda::create;
using Stream = cuda::Owned<cudaStream_t, cudaStreamDestroy>;
using Event = cuda::Owned<cudaEvent_t, cudaEventDestroy>;
using Capture = cuda::Owned<cudaGraph_t, cudaGraphDestroy>;
using Replay = cuda::Owned<cudaGraphExec_t, cudaGraphExecDestroy>;

Stream make_stream(int priority) {
  return create<Stream>("creating a stream", cudaStreamCreateWithPriority, cudaStreamNonBlocking,
                        priority);
}

/// The nodes of a capture that the next one will wait for.
using Frontier = std::set<cudaGraphNode_t>;

// CUDA 13 added an argument for the kinds of the edges.
#if CUDART_VERSION >= 13000
#define VICINAL_PLAIN_EDGES nullptr,
#else
#define VICINAL_PLAIN_EDGES
#endif

Frontier frontier_of(cudaStream_t stream) {
  cudaStreamCaptureStatus status{};
  const cudaGraphNode_t* nodes = nullptr;
  std::size_t count = 0;
  check(cudaStreamGetCaptureInfo(stream, &status, nullptr, nullptr, &nodes,
                                 VICINAL_PLAIN_EDGES & count),
        "following a capture");
  return {nodes, nodes + count};
}

void capture_after(cudaStream_t stream, const Frontier& frontier) {
  std::vector nodes(frontier.begin(), frontier.end());
  check(cudaStreamUpdateCaptureDependencies(stream, nodes.data(), VICINAL_PLAIN_EDGES nodes.size(),
                                            cudaStreamSetCaptureDependencies),
        "branching a capture");
}

class CudaBackend final : public Backend {
 public:
  explicit CudaBackend(int index) : index_(index) {
    check(cudaSetDevice(index), "selecting the GPU");
    context_ = cuda::primary_context(index);
    int lowest = 0;
    int highest = 0;
    check(cudaDeviceGetStreamPriorityRange(&lowest, &highest), "reading the streams' priorities");
    compute_ = make_stream(lowest);
    for (Stream& stream : transfers_) stream = make_stream(highest);
    start_ = create<Event>("creating an event", cudaEventCreateWithFlags, cudaEventDefault);
    stop_ = create<Event>("creating an event", cudaEventCreateWithFlags, cudaEventDefault);
  }

  ~CudaBackend() override {
    const cuda::InContext own(context_);
    blas_.reset();
  }

  void* stream() const override { return queue(); }

  Work borrow(void* stream) override {
    borrowed_ = static_cast<cudaStream_t>(stream);
    return [this, own = std::make_shared<cuda::InContext>(context_)]() mutable {
      borrowed_.reset();
      own.reset();
    };
  }

  cublasLtHandle_t blas() {
    if (!blas_) {
      blas_ = cuda::create_blas("starting cuBLASLt", VICINAL_BLAS(cublasLtCreate),
                                VICINAL_BLAS(cublasLtDestroy));
    }
    return blas_.get();
  }

  DeviceInfo info() const override {
    cudaDeviceProp properties{};
    check(cudaGetDeviceProperties(&properties, index_), "reading the GPU's properties");
    return {.name = properties.name,
            .cache_bytes = properties.l2CacheSize,
            .memory_bytes = static_cast<Index>(properties.totalGlobalMem),
            .processors = properties.multiProcessorCount,
            .has_wgmma = properties.major == 9,
            .identity =
                std::hash<std::string_view>()({properties.uuid.bytes, sizeof(properties.uuid)})};
  }

  std::shared_ptr<std::byte> allocate(Index bytes) override {
    void* memory = nullptr;
    const cudaError_t status = cudaMalloc(&memory, std::max<Index>(bytes, 1));
    if (status == cudaErrorMemoryAllocation) refuse(bytes);
    check(status, "allocating memory");
    return {static_cast<std::byte*>(memory), cuda::Destroyer<cudaFree>{context_}};
  }

  void copy(const RowCopy& copy) override {
    check(copy.rows == 1
              ? cudaMemcpyAsync(copy.to, copy.from, copy.bytes, cudaMemcpyDefault, queue())
              : cudaMemcpy2DAsync(copy.to, copy.to_stride, copy.from, copy.from_stride, copy.bytes,
                                  copy.rows, cudaMemcpyDefault, queue()),
          "copying");
  }

  void fill(std::byte* data, Index bytes, std::byte value) override {
    check(cudaMemsetAsync(data, static_cast<int>(value), bytes, queue()), "filling memory");
  }

  void synchronize() override { check(cudaStreamSynchronize(queue()), "running queued work"); }

  Work record(const std::vector<GraphNode>& nodes) override {
    const Capture captured = capture([&] {
      std::vector<Frontier> ends;
      for (const GraphNode& node : nodes) {
        Frontier start;
        for (const Index place : node.after) start.insert(ends[place].begin(), ends[place].end());
        capture_after(queue(), start);
        node.work();
        ends.push_back(frontier_of(queue()));
      }
    });
    const std::shared_ptr replay =
        create<Replay>("building a CUDA graph", cudaGraphInstantiateWithFlags, captured.get(), 0);
    return [replay, this] { check(cudaGraphLaunch(replay.get(), queue()), "replaying a graph"); };
  }

  double time_ms(const Work& work) override {
    check(cudaEventRecord(start_.get(), queue()), "starting a timer");
    work();
    check(cudaEventRecord(stop_.get(), queue()), "stopping a timer");
    synchronize();
    float milliseconds = 0;
    check(cudaEventElapsedTime(&milliseconds, start_.get(), stop_.get()), "reading a timer");
    return milliseconds;
  }

  Index free_bytes() const override {
    std::size_t free = 0;
    std::size_t total = 0;
    check(cudaMemGetInfo(&free, &total), "reading the free memory");
    return static_cast<Index>(free);
  }

  std::shared_ptr<std::byte> allocate_pinned(Index bytes) override {
    require_host_bytes(bytes);
    void* memory = nullptr;
    check(cudaHostAlloc(&memory, std::max<Index>(bytes, 1),
                        cudaHostAllocPortable | cudaHostAllocMapped),
          "pinning host memory");
    return {static_cast<std::byte*>(memory), cuda::Destroyer<cudaFreeHost>{context_}};
  }

  std::shared_ptr<void> pin(const std::shared_ptr<std::byte>& data, Index bytes) override {
    // Thread ranks share their arrays, and CUDA registers each only once.
    static std::mutex mutex;
    static std::map<std::pair<std::byte*, Index>, std::weak_ptr<void>> known;
    const std::scoped_lock lock(mutex);
    std::weak_ptr<void>& earlier = known[{data.get(), bytes}];
    if (auto held = earlier.lock()) return held;
    if (cudaHostRegister(data.get(), bytes, cudaHostRegisterPortable | cudaHostRegisterMapped) !=
        cudaSuccess) {
      cudaGetLastError();
      return nullptr;
    }
    std::shared_ptr<void> held(data.get(), [owner = data, context = context_](void* at) mutable {
      cuda::Destroyer<cudaHostUnregister>{context}(at);
      owner.reset();  // which the weak pointer would keep
    });
    void* on_device = nullptr;
    check(cudaHostGetDevicePointer(&on_device, data.get(), 0), "pinning host memory");
    if (on_device != data.get()) return nullptr;
    earlier = held;
    return held;
  }

  bool is_pageable(const void* address) const override {
    cudaPointerAttributes attributes{};
    check(cudaPointerGetAttributes(&attributes, address), "finding where an array lies");
    return attributes.type == cudaMemoryTypeUnregistered;
  }

  void on_host(const Work& work) override {
    check(cudaLaunchHostFunc(
              queue(), [](void* given) { (*static_cast<const Work*>(given))(); },
              const_cast<Work*>(&work)),
          "queueing work for the host");
  }

  void use_stream(StreamKind stream) override { stream_kind_ = stream; }

  Signal make_signal() override {
    return create<Event>("creating an event", cudaEventCreateWithFlags, cudaEventDisableTiming);
  }

  void raise(const Signal& signal) override {
    check(cudaEventRecord(static_cast<cudaEvent_t>(signal.get()), queue()), "recording an event");
  }

  void await(const Signal& signal) override {
    check(cudaStreamWaitEvent(queue(), static_cast<cudaEvent_t>(signal.get())),
          "awaiting an event");
  }

  void wait_for(const Signal& signal) override {
    check(cudaEventSynchronize(static_cast<cudaEvent_t>(signal.get())), "running queued work");
  }

  bool is_idle() const override {
    const cudaError_t status = cudaStreamQuery(queue());
    if (status != cudaErrorNotReady) check(status, "running queued work");
    return status == cudaSuccess;
  }

 private:
  cudaStream_t queue() const {
    return stream_kind_ == StreamKind::compute
               ? borrowed_.value_or(compute_.get())
               : transfers_.at(static_cast<int>(stream_kind_) - 1).get();
  }

  [[noreturn]] void refuse(Index bytes) const {
    cudaGetLastError();  // or the next launch would be blamed for it
    refuse_gpu_bytes(bytes, free_bytes());
  }

  Capture capture(const Work& work) const {
    check(cudaStreamBeginCapture(queue(), cudaStreamCaptureModeThreadLocal), "starting a capture");
    cudaGraph_t graph = nullptr;
    try {
      work();
    } catch (...) {
      // A stream left capturing would swallow all later work.
      cudaStreamEndCapture(queue(), &graph);
      const Capture discarded(graph);
      cudaGetLastError();
      throw;
    }
    check(cudaStreamEndCapture(queue(), &graph), "ending a capture");
    return Capture(graph);
  }

  int index_;
  void* context_ = nullptr;
  Stream compute_;
  std::array<Stream, 2> transfers_;
  std::optional<cudaStream_t> borrowed_;
  StreamKind stream_kind_ = StreamKind::compute;
  Event start_;
  Event stop_;
  cuda::SharedHandle<cublasLtHandle_t> blas_;
};

}  // namespace

std::unique_ptr<Backend> make_cuda_backend(int index) {
  return std::make_unique<CudaBackend>(index);
}

std::string probe_cuda() {
  int driver = 0;
  if (cudaDriverGetVersion(&driver) != cudaSuccess || driver == 0) {
    return "no NVIDIA driver is installed";
  }
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status != cudaSuccess) return fmt::format("CUDA reports: {}", cudaGetErrorString(status));
  return count == 0 ? "no GPU is visible" : "";
}

int count_cuda_devices() {
  int count = 0;
  check(cudaGetDeviceCount(&count), "counting the GPUs");
  return count;
}

bool cuda_devices_are_peers(int count) {
  for (int reader = 0; reader < count; ++reader) {
    for (int owner = 0; owner < count; ++owner) {
      int can = 1;
      if (owner != reader) check(cudaDeviceCanAccessPeer(&can, reader, owner), "asking for peers");
      if (can == 0) return false;
    }
  }
  return true;
}

bool connect_cuda_devices(int count) {
  if (!cuda_devices_are_peers(count)) return false;
  for (int reader = 0; reader < count; ++reader) {
    check(cudaSetDevice(reader), "selecting the GPU");
    for (int owner = 0; owner < count; ++owner) {
      if (owner == reader) continue;
      const cudaError_t status = cudaDeviceEnablePeerAccess(owner, 0);
      cudaGetLastError();
      if (status != cudaSuccess && status != cudaErrorPeerAccessAlreadyEnabled) return false;
    }
  }
  return true;
}

namespace cuda {

void check(cudaError_t status, const char* action) {
  if (status != cudaSuccess) {
    throw Error(fmt::format("CUDA failed ({}): {}", action, cudaGetErrorString(status)));
  }
}

void check(cublasStatus_t status, const char* action) {
  if (status != CUBLAS_STATUS_SUCCESS) {
    throw Error(fmt::format("cuBLAS failed ({}): {}", action,
                            VICINAL_BLAS(cublasLtGetStatusString)(status)));
  }
}

void* primary_context(int gpu) {
  CUcontext context = nullptr;
  if (VICINAL_DRIVER(cuDevicePrimaryCtxRetain)(&context, gpu) == CUDA_SUCCESS) return context;
  throw Error(fmt::format("CUDA has no context for GPU {}", gpu));
}

void* current_context() {
  CUcontext context = nullptr;
  VICINAL_DRIVER(cuCtxGetCurrent)(&context);
  return context;
}

// The driver's header gives these two other names.
InContext::InContext(void* context)
    : is_pushed_(context != nullptr && VICINAL_DRIVER(cuCtxPushCurrent_v2)(
                                           static_cast<CUcontext>(context)) == CUDA_SUCCESS) {}

InContext::~InContext() {
  if (CUcontext popped = nullptr; is_pushed_) {
    attempt([&] { VICINAL_DRIVER(cuCtxPopCurrent_v2)(&popped); });
  }
}

cudaStream_t stream(const Context& context) {
  return static_cast<cudaStream_t>(context.backend().stream());
}

cublasLtHandle_t blas(const Context& context) {
  return dynamic_cast<CudaBackend&>(context.backend()).blas();
}

}  // namespace cuda
}  // namespace vicinal
