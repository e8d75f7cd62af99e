// All data is zeros, which draw the least power: the clocks stay as high as any op could find them.
#include "vicinal/profile/probes.hpp"

#include <bit>

#include <fmt/format.h>

#include "vicinal/core/blas.hpp"
#include "vicinal/core/host_memory.hpp"
#include "vicinal/profile/gpu/probe_kernels.hpp"

namespace vicinal::profiling {
namespace {

constexpr Index blas_workspace_bytes = 32 << 20;
constexpr Index link_bytes = 64 << 20;

double rate_of(Context& context, const Probe& probe) {
  return best_rate(context, probe.amount, probe.work);
}

double copy_rate(Context& context, const Storage& to, const Storage& from, Index bytes) {
  return best_rate(context, static_cast<double>(bytes), [&] {
    context.backend().copy({to.data.get(), bytes, from.data.get(), bytes, 1, bytes});
  });
}

double link_rate(Context& context, const Storage& here, const Storage& there) {
  return std::max(copy_rate(context, here, there, link_bytes),
                  copy_rate(context, there, here, link_bytes));
}

/// To the GPU that is reached fastest, or 0.
double peer_rate(Context& context, const Storage& here) {
  const int mine = context.device().index;
  double best = 0;
  for (int peer = 0; peer < gpu_count(); ++peer) {
    int can = 0;
    if (peer != mine) cuda::check(cudaDeviceCanAccessPeer(&can, mine, peer), "asking for peers");
    if (can == 0) continue;
    Storage there;
    // Another's job may have filled it.
    const bool has_room =
        !attempt([&] { there = Context(Device::cuda(peer)).allocate(link_bytes); });
    cuda::check(cudaSetDevice(mine), "selecting the GPU");
    cudaDeviceEnablePeerAccess(peer, 0);
    cudaGetLastError();  // it may be enabled already
    if (has_room) best = std::max(best, link_rate(context, here, there));
  }
  return best;
}

struct TensorKind {
  Resource resource;
  cudaDataType type;
  cublasComputeType_t arithmetic;
  bool is_there;
};

/// Of square matrices in the layout that tensor cores like best.
Probe product_probe(Context& context, const TensorKind& kind, const Storage& zeros, Index side) {
  const char* action = "measuring the tensor cores";
  const bool is_double = kind.type == CUDA_R_64F;
  const auto description = cuda::create_blas(action, VICINAL_BLAS(cublasLtMatmulDescCreate),
                                             VICINAL_BLAS(cublasLtMatmulDescDestroy),
                                             kind.arithmetic, is_double ? CUDA_R_64F : CUDA_R_32F);
  const cublasOperation_t transposed = CUBLAS_OP_T;
  cuda::check(VICINAL_BLAS(cublasLtMatmulDescSetAttribute)(
                  description.get(), CUBLASLT_MATMUL_DESC_TRANSA, &transposed, sizeof(transposed)),
              action);
  const auto layout =
      cuda::create_blas(action, VICINAL_BLAS(cublasLtMatrixLayoutCreate),
                        VICINAL_BLAS(cublasLtMatrixLayoutDestroy), kind.type, side, side, side);
  const auto multiply = [=, &context] {
    const double one = 1;
    const float narrow_one = 1;
    const double zero = 0;
    const auto quarter = [&](Index i) { return zeros.data.get() + i * zeros.bytes / 4; };
    cuda::check(
        VICINAL_BLAS(cublasLtMatmul)(cuda::blas(context), description.get(),
                                     is_double ? static_cast<const void*>(&one) : &narrow_one,
                                     quarter(0), layout.get(), quarter(1), layout.get(), &zero,
                                     quarter(2), layout.get(), quarter(2), layout.get(), nullptr,
                                     quarter(3), blas_workspace_bytes, cuda::stream(context)),
        action);
  };
  return {2 * std::pow(side, 3), multiply};
}

void probe_tensor_cores(Context& context, const Storage& zeros, Amounts& rates) {
  cudaDeviceProp gpu{};
  cuda::check(cudaGetDeviceProperties(&gpu, context.device().index),
              "reading the GPU's properties");
  const bool has_doubles = gpu.major >= 8 && gpu.major <= 10 && gpu.minor == 0;
  for (const TensorKind& kind :
       {TensorKind{Resource::tensor_fp16, CUDA_R_16F, CUBLAS_COMPUTE_32F, gpu.major >= 7},
        TensorKind{Resource::tensor_bf16, CUDA_R_16BF, CUBLAS_COMPUTE_32F, gpu.major >= 8},
        TensorKind{Resource::tensor_tf32, CUDA_R_32F, CUBLAS_COMPUTE_32F_FAST_TF32, gpu.major >= 8},
        TensorKind{Resource::tensor_fp64, CUDA_R_64F, CUBLAS_COMPUTE_64F, has_doubles}}) {
    double& best = rates[kind.resource];
    for (Index side = 2048; kind.is_there && 8 * side * side <= zeros.bytes / 4; side *= 2) {
      best = std::max(best, rate_of(context, product_probe(context, kind, zeros, side)));
    }
  }
}

}  // namespace

Amounts probe_gpu(Context& context, bool has_peers) {
  constexpr Index least_bytes = 512 << 20;
  const Index room = std::min(context.available_bytes() / 10 * 9, Index{2} << 30);
  if (room < least_bytes) {
    throw MemoryError(
        fmt::format("measuring the GPU's ceilings takes {}, but {} are free; run `vicinal "
                    "roofline` while it is idle",
                    format_bytes(least_bytes / 9 * 10), format_bytes(context.available_bytes())));
  }
  const Storage zeros = context.allocate(static_cast<Index>(std::bit_floor<std::uint64_t>(room)));
  Amounts rates;
  const double writing = best_rate(context, static_cast<double>(zeros.bytes),
                                   [&] { context.fill(zeros, std::byte{0}); });
  for (const Resource resource :
       {Resource::dram, Resource::l2, Resource::l1, Resource::shared_memory, Resource::fp16,
        Resource::fp32, Resource::fp64}) {
    rates[resource] = rate_of(context, kernel_probe(context, resource, zeros));
  }
  rates[Resource::dram] = std::max(rates[Resource::dram], writing);
  probe_tensor_cores(context, zeros, rates);
  const Tensor host = context.pinned(Layout::contiguous(DType::int8, {link_bytes}));
  rates[Resource::host_link] = link_rate(context, zeros, host.storage());
  if (has_peers) rates[Resource::peer_link] = peer_rate(context, zeros);
  return rates;
}

}  // namespace vicinal::profiling
