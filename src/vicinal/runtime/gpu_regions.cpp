#include "vicinal/runtime/gpu_regions.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "vicinal/compile/cuda_source.hpp"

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

GpuKernel load_region(const Context& context, const ir::Region& region) {
  const void* prebuilt = find_prebuilt(region);
  return prebuilt != nullptr ? GpuKernel(prebuilt)
                             : GpuKernel(context, whole_source(region), "fused");
}

}  // namespace vicinal
