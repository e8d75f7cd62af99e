#include "vicinal/core/cuda.hpp"
#include "vicinal/profile/gpu/watch.hpp"

#if __has_include(<nvtx3/nvToolsExt.h>)
#include <nvtx3/nvToolsExt.h>
#endif

namespace vicinal::profiling {

int current_gpu() {
  int gpu = 0;
  cuda::check(cudaGetDevice(&gpu), "reading the current GPU");
  return gpu;
}

// A kernel's fault is left for its owner to find.
void finish_gpu_work(int gpu, void* stream) {
  const cuda::InContext own(cuda::primary_context(gpu));
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  if (stream != nullptr) cudaStreamIsCapturing(static_cast<cudaStream_t>(stream), &status);
  if (status == cudaStreamCaptureStatusNone) cudaDeviceSynchronize();
}

void push_range([[maybe_unused]] const char* name) {
#ifdef NVTX_VERSION
  nvtxRangePushA(name);
#endif
}

void pop_range() {
#ifdef NVTX_VERSION
  nvtxRangePop();
#endif
}

}  // namespace vicinal::profiling
