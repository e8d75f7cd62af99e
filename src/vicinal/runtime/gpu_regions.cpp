#include "vicinal/runtime/gpu_regions.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "vicinal/compile/cuda_source.hpp"
#include "vicinal/core/parallel.hpp"

namespace vicinal {
namespace {

constexpr const char* skeleton_source =
#include "skeleton_text.inc"
    ;

/// All that the skeleton takes from the standard library.
constexpr const char* standard_names = R"(#define VICINAL_WITH_CUDA 1
namespace std {
using uint8_t = unsigned char;
using int32_t = int;
using uint32_t = unsigned;
using int64_t = long;
using uint64_t = unsigned long;
}
)";

}  // namespace

const void* find_prebuilt(const ir::Region& region) {
  const std::size_t hash = std::hash<std::string>()(cuda_body(region));
  for (const auto part : {prebuilt_kernels<0>(), prebuilt_kernels<1>()}) {
    const auto found = std::ranges::find(part, hash, &PrebuiltKernel::hash);
    if (found != part.end()) return found->address;
  }
  return nullptr;
}

std::string whole_source(const ir::Region& region) {
  return fmt::format(
      "{}{}namespace vicinal::region {{\n{}extern \"C\" VICINAL_REGION_KERNEL(fused)\n}}\n",
      standard_names, skeleton_source, cuda_body(region));
}

std::vector<GpuKernel> LoadedRegions::load(const Context& context,
                                           std::span<const ir::Region* const> regions) {
  const std::scoped_lock lock(mutex_);
  std::vector<std::string> bodies;
  std::vector<std::size_t> missing;
  for (const ir::Region* region : regions) {
    const std::string& body = bodies.emplace_back(cuda_body(*region));
    if (known_.contains(body) || std::ranges::count(bodies, body) > 1) continue;
    if (const void* prebuilt = find_prebuilt(*region)) {
      known_.emplace(body, prebuilt);
    } else {
      missing.push_back(bodies.size() - 1);
    }
  }
  std::vector<std::string> codes(missing.size());
  const int architecture = architecture_of(context);
  parallel_attempts(std::ssize(missing), 1, [&](Index i, Index /*end*/) {
    codes[i] = compile_for_gpu(whole_source(*regions[missing[i]]), architecture);
  });
  for (std::size_t i = 0; i < codes.size(); ++i) {
    known_.try_emplace(bodies[missing[i]], codes[i], "fused");
  }
  std::vector<GpuKernel> kernels;
  kernels.reserve(bodies.size());
  for (const std::string& body : bodies) kernels.push_back(known_.at(body));
  return kernels;
}

}  // namespace vicinal
