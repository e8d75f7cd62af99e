// Finds a region's kernel among those that were compiled with the library, or has NVRTC make it.
#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "vicinal/ir/region.hpp"
#include "vicinal/kernels/gpu_kernel.hpp"
#include "vicinal/runtime/prebuilt.hpp"

namespace vicinal {

/// The kernels of one GPU, by their text. They stay loaded, since a CUDA graph may hold any of
/// them.
class LoadedRegions {
 public:
  /// Those that are new are compiled side by side.
  std::vector<GpuKernel> load(const Context& context, std::span<const ir::Region* const> regions);

 private:
  std::mutex mutex_;
  std::map<std::string, GpuKernel> known_;
};

/// Null unless a built-in layer has the same one.
const void* find_prebuilt(const ir::Region& region);
/// The skeleton, filled, as a program for NVRTC whose kernel is named `fused`.
std::string whole_source(const ir::Region& region);

}  // namespace vicinal
