#include "vicinal/kernels/gpu_kernel.hpp"

#include <algorithm>
#include <vector>

#include <cuda.h>
#include <fmt/format.h>
#include <nvrtc.h>

#include "vicinal/core/cuda.hpp"
#include "vicinal/core/lazy_library.hpp"
#include "vicinal/io/cache.hpp"

#define VICINAL_NVRTC(function) VICINAL_LAZY("nvrtc", CUDA_VERSION / 1000, function)

namespace vicinal {
namespace {

void check_driver(CUresult status, const char* action) {
  if (status == CUDA_SUCCESS) return;
  const char* cause = "an unknown error";
  VICINAL_DRIVER(cuGetErrorString)(status, &cause);
  throw Error(fmt::format("CUDA failed ({}): {}", action, cause));
}

/// The latest that NVRTC knows, up to this one.
int known_architecture(int architecture) {
  int count = 0;
  VICINAL_NVRTC(nvrtcGetNumSupportedArchs)(&count);
  std::vector<int> known(count);
  VICINAL_NVRTC(nvrtcGetSupportedArchs)(known.data());
  std::erase_if(known, [&](int each) { return each > architecture; });
  if (known.empty()) {
    throw Error(fmt::format("this CUDA is too new for a GPU of sm_{}; build with an older one",
                            architecture));
  }
  return std::ranges::max(known);
}

std::string compile(const std::string& source, int architecture) {
  nvrtcProgram made = nullptr;
  if (VICINAL_NVRTC(nvrtcCreateProgram)(&made, source.c_str(), "kernel.cu", 0, nullptr, nullptr) !=
      NVRTC_SUCCESS) {
    throw Error("NVRTC could not start");
  }
  const std::shared_ptr<nvrtcProgram> program(&made, VICINAL_NVRTC(nvrtcDestroyProgram));
  // For a GPU that is newer than NVRTC, the driver compiles PTX.
  const int known = known_architecture(architecture);
  const bool is_ptx = known != architecture;
  const std::string target = fmt::format("-arch={}_{}", is_ptx ? "compute" : "sm", known);
  const std::array options{target.c_str(), "-default-device", "-std=c++17", "-w"};
  const nvrtcResult status =
      VICINAL_NVRTC(nvrtcCompileProgram)(made, options.size(), options.data());
  std::size_t bytes = 0;
  if (status != NVRTC_SUCCESS) {
    VICINAL_NVRTC(nvrtcGetProgramLogSize)(made, &bytes);
    std::string log(bytes, 0);
    VICINAL_NVRTC(nvrtcGetProgramLog)(made, log.data());
    throw Error(fmt::format("NVRTC could not compile a kernel: {}", log.substr(0, log.find('\n'))));
  }
  (is_ptx ? VICINAL_NVRTC(nvrtcGetPTXSize) : VICINAL_NVRTC(nvrtcGetCUBINSize))(made, &bytes);
  std::string code(bytes, 0);
  (is_ptx ? VICINAL_NVRTC(nvrtcGetPTX) : VICINAL_NVRTC(nvrtcGetCUBIN))(made, code.data());
  return code;
}

}  // namespace

int architecture_of(const Context& context) {
  const auto capability = [&](cudaDeviceAttr part) {
    int value = 0;
    cuda::check(cudaDeviceGetAttribute(&value, part, context.device().index),
                "reading the GPU's kind");
    return value;
  };
  return 10 * capability(cudaDevAttrComputeCapabilityMajor) +
         capability(cudaDevAttrComputeCapabilityMinor);
}

std::string compile_for_gpu(const std::string& source, int architecture) {
  return cached(fmt::format("{}\nNVRTC {}, sm_{}", source, CUDA_VERSION, architecture),
                [&] { return compile(source, architecture); });
}

GpuKernel::GpuKernel(const std::string& code, const char* name) {
  CUmodule module = nullptr;
  check_driver(VICINAL_DRIVER(cuModuleLoadData)(&module, code.data()), "loading a kernel");
  module_ = cuda::SharedHandle<CUmodule>(module, VICINAL_DRIVER(cuModuleUnload));
  CUfunction kernel = nullptr;
  check_driver(VICINAL_DRIVER(cuModuleGetFunction)(&kernel, module, name), "finding a kernel");
  loaded_ = kernel;
}

void GpuKernel::launch(const Context& context, std::array<unsigned, 3> blocks, unsigned threads,
                       void** arguments) const {
  if (built_in_ != nullptr) {
    return cuda::check(cudaLaunchKernel(built_in_, {blocks[0], blocks[1], blocks[2]}, threads,
                                        arguments, 0, cuda::stream(context)),
                       "launching a kernel");
  }
  check_driver(VICINAL_DRIVER(cuLaunchKernel)(static_cast<CUfunction>(loaded_), blocks[0],
                                              blocks[1], blocks[2], threads, 1, 1, 0,
                                              cuda::stream(context), arguments, nullptr),
               "launching a kernel");
}

}  // namespace vicinal
