#include "vicinal/core/cuda.hpp"

#include <algorithm>
#include <array>

#include <cuda.h>
#include <fmt/format.h>
#include <nvrtc.h>

#include "vicinal/core/lazy_library.hpp"
#include "vicinal/io/cache.hpp"
#include "vicinal/ops/formula/formula.hpp"

#define VICINAL_NVRTC(function) VICINAL_LAZY("nvrtc", CUDA_VERSION / 1000, function)

namespace vicinal::formula {
namespace {

void check_driver(CUresult status, const char* action) {
  if (status == CUDA_SUCCESS) return;
  const char* cause = "an unknown error";
  VICINAL_DRIVER(cuGetErrorString)(status, &cause);
  throw Error(fmt::format("CUDA failed ({}): {}", action, cause));
}

std::string compile(const std::string& source, int architecture) {
  nvrtcProgram made = nullptr;
  if (VICINAL_NVRTC(nvrtcCreateProgram)(&made, source.c_str(), "formula.cu", 0, nullptr, nullptr) !=
      NVRTC_SUCCESS) {
    throw Error("NVRTC could not start");
  }
  const std::shared_ptr<nvrtcProgram> program(&made, VICINAL_NVRTC(nvrtcDestroyProgram));
  const std::string target = fmt::format("-arch=sm_{}", architecture);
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
  VICINAL_NVRTC(nvrtcGetCUBINSize)(made, &bytes);
  std::string code(bytes, 0);
  VICINAL_NVRTC(nvrtcGetCUBIN)(made, code.data());
  return code;
}

bool is_aligned(const std::byte* data) {
  return reinterpret_cast<std::uintptr_t>(data) % 16 == 0;
}

}  // namespace

std::string compile_for_gpu(const std::string& source, int architecture) {
  return cached(fmt::format("{}\nNVRTC {}, sm_{}", source, CUDA_VERSION, architecture),
                [&] { return compile(source, architecture); });
}

Work plan_on_gpu(Context& context, const Formula& formula, const Buffers& buffers) {
  const auto capability = [&](cudaDeviceAttr part) {
    int value = 0;
    cuda::check(cudaDeviceGetAttribute(&value, part, context.device().index),
                "reading the GPU's kind");
    return value;
  };
  Launch launch = launch_for(formula);
  if (!is_aligned(buffers.output) || !std::ranges::all_of(buffers.inputs, is_aligned)) {
    launch.width = 1;
  }
  const std::string code = compile_for_gpu(cuda_source(formula, launch),
                                           10 * capability(cudaDevAttrComputeCapabilityMajor) +
                                               capability(cudaDevAttrComputeCapabilityMinor));
  CUmodule loaded = nullptr;
  check_driver(VICINAL_DRIVER(cuModuleLoadData)(&loaded, code.data()), "loading a kernel");
  const cuda::SharedHandle<CUmodule> module(loaded, VICINAL_DRIVER(cuModuleUnload));
  CUfunction kernel = nullptr;
  check_driver(VICINAL_DRIVER(cuModuleGetFunction)(&kernel, loaded, "formula"), "finding a kernel");

  const auto pointers =
      std::make_shared<std::vector<const void*>>(buffers.inputs.begin(), buffers.inputs.end());
  pointers->insert(pointers->end(), {buffers.output, buffers.fault});
  std::vector<void*> arguments;
  for (const void*& pointer : *pointers) arguments.push_back(static_cast<void*>(&pointer));
  const unsigned blocks = cuda::blocks_for(
      launch.lanes == 1 ? formula.items() / launch.width : formula.items() * launch.lanes,
      block_threads);
  return [&context, module, kernel, pointers, arguments, blocks]() mutable {
    check_driver(VICINAL_DRIVER(cuLaunchKernel)(kernel, blocks, 1, 1, block_threads, 1, 1, 0,
                                                cuda::stream(context), arguments.data(), nullptr),
                 "launching a kernel");
  };
}

}  // namespace vicinal::formula
