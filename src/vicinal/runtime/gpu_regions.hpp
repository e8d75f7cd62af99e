// Finds a region's kernel among those that were compiled with the library, or has NVRTC make it.
#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "vicinal/ir/region.hpp"
#include "vicinal/kernels/gpu_kernel.hpp"
#include "vicinal/runtime/prebuilt.hpp"

namespace vicinal {

GpuKernel load_region(const Context& context, const ir::Region& region);

/// Null unless a built-in layer has the same one.
const void* find_prebuilt(const ir::Region& region);
/// The skeleton, filled, as a program for NVRTC whose kernel is named `fused`.
std::string whole_source(const ir::Region& region);

}  // namespace vicinal
