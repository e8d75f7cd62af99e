#include <algorithm>

#include <fmt/core.h>

#include "vicinal/core/backend.hpp"
#include "vicinal/core/cuda.hpp"
#include "vicinal/core/error.hpp"
#include "vicinal/core/host_memory.hpp"

namespace vicinal {
namespace {

using cuda::check;
using cuda::create;
using Stream = cuda::Owned<cudaStream_t, cudaStreamDestroy>;
using Event = cuda::Owned<cudaEvent_t, cudaEventDestroy>;
using Capture = cuda::Owned<cudaGraph_t, cudaGraphDestroy>;
using Replay = cuda::Owned<cudaGraphExec_t, cudaGraphExecDestroy>;
using Blas = cuda::Owned<cublasLtHandle_t, cublasLtDestroy>;

class CudaBackend final : public Backend {
 public:
  explicit CudaBackend(int index) : index_(index) {
    check(cudaSetDevice(index), "selecting the GPU");
    stream_ = create<Stream>("creating a stream", cudaStreamCreateWithFlags, cudaStreamNonBlocking);
    start_ = create<Event>("creating an event", cudaEventCreateWithFlags, cudaEventDefault);
    stop_ = create<Event>("creating an event", cudaEventCreateWithFlags, cudaEventDefault);
  }

  cudaStream_t stream() const { return stream_.get(); }

  cublasLtHandle_t blas() {
    if (!blas_) blas_ = create<Blas>("starting cuBLASLt", cublasLtCreate);
    return blas_.get();
  }

  DeviceInfo info() const override {
    cudaDeviceProp properties{};
    check(cudaGetDeviceProperties(&properties, index_), "reading the GPU's properties");
    return {.name = properties.name, .cache_bytes = properties.l2CacheSize};
  }

  std::shared_ptr<std::byte> allocate(Index bytes) override {
    void* memory = nullptr;
    const cudaError_t status = cudaMalloc(&memory, std::max<Index>(bytes, 1));
    if (status == cudaErrorMemoryAllocation) refuse(bytes);
    check(status, "allocating memory");
    return {static_cast<std::byte*>(memory), [](std::byte* data) { cudaFree(data); }};
  }

  void copy(const RowCopy& copy) override {
    check(copy.rows == 1
              ? cudaMemcpyAsync(copy.to, copy.from, copy.bytes, cudaMemcpyDefault, stream())
              : cudaMemcpy2DAsync(copy.to, copy.to_stride, copy.from, copy.from_stride, copy.bytes,
                                  copy.rows, cudaMemcpyDefault, stream()),
          "copying");
  }

  void fill(std::byte* data, Index bytes, std::byte value) override {
    check(cudaMemsetAsync(data, static_cast<int>(value), bytes, stream()), "filling memory");
  }

  void synchronize() override { check(cudaStreamSynchronize(stream()), "running queued work"); }

  Work record(const Work& work) override {
    const Capture captured = capture(work);
    const std::shared_ptr replay =
        create<Replay>("building a CUDA graph", cudaGraphInstantiateWithFlags, captured.get(), 0);
    return [replay, this] { check(cudaGraphLaunch(replay.get(), stream()), "replaying a graph"); };
  }

  double time_ms(const Work& work) override {
    check(cudaEventRecord(start_.get(), stream()), "starting a timer");
    work();
    check(cudaEventRecord(stop_.get(), stream()), "stopping a timer");
    synchronize();
    float milliseconds = 0;
    check(cudaEventElapsedTime(&milliseconds, start_.get(), stop_.get()), "reading a timer");
    return milliseconds;
  }

 private:
  [[noreturn]] static void refuse(Index bytes) {
    cudaGetLastError();  // or the next launch would be blamed for it
    std::size_t free = 0;
    std::size_t total = 0;
    check(cudaMemGetInfo(&free, &total), "reading the free memory");
    throw MemoryError(
        fmt::format("the job needs another {} of GPU memory, but only {} of {} is free; use a "
                    "smaller graph or model, or --device cpu",
                    format_bytes(bytes), format_bytes(static_cast<Index>(free)),
                    format_bytes(static_cast<Index>(total))));
  }

  Capture capture(const Work& work) const {
    check(cudaStreamBeginCapture(stream(), cudaStreamCaptureModeThreadLocal), "starting a capture");
    cudaGraph_t graph = nullptr;
    try {
      work();
    } catch (...) {
      // A stream left capturing would swallow all later work.
      cudaStreamEndCapture(stream(), &graph);
      const Capture discarded(graph);
      cudaGetLastError();
      throw;
    }
    check(cudaStreamEndCapture(stream(), &graph), "ending a capture");
    return Capture(graph);
  }

  int index_;
  Stream stream_;
  Event start_;
  Event stop_;
  Blas blas_;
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

namespace cuda {

void check(cudaError_t status, const char* action) {
  if (status != cudaSuccess) {
    throw Error(fmt::format("CUDA failed ({}): {}", action, cudaGetErrorString(status)));
  }
}

void check(cublasStatus_t status, const char* action) {
  if (status != CUBLAS_STATUS_SUCCESS) {
    throw Error(fmt::format("cuBLAS failed ({}): {}", action, cublasLtGetStatusString(status)));
  }
}

cudaStream_t stream(const Context& context) {
  return dynamic_cast<CudaBackend&>(context.backend()).stream();
}

cublasLtHandle_t blas(const Context& context) {
  return dynamic_cast<CudaBackend&>(context.backend()).blas();
}

}  // namespace cuda
}  // namespace vicinal
