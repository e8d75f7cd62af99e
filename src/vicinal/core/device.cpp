#include "vicinal/core/device.hpp"

#include <fmt/format.h>

#include "vicinal/core/backend.hpp"
#include "vicinal/core/error.hpp"

namespace vicinal {

std::string why_no_gpu() {
  if constexpr (cuda_built) return probe_cuda();
  return "this build of Vicinal has no CUDA support";
}

int gpu_count() {
  if constexpr (cuda_built) return why_no_gpu().empty() ? count_cuda_devices() : 0;
  return 0;
}

bool gpus_are_peers() {
  if constexpr (cuda_built) return gpu_count() > 1 && cuda_devices_are_peers(gpu_count());
  return false;
}

bool connect_gpus(int count) {
  if constexpr (cuda_built) return count <= 1 || connect_cuda_devices(count);
  return count <= 1;
}

Device choose_device(std::string_view request) {
  if (request == "cpu") return Device::cpu();
  if (request != "auto" && request != "cuda") {
    throw InputError(fmt::format("there is no device '{}'; choose auto, cpu or cuda", request));
  }
  const std::string obstacle = why_no_gpu();
  if (obstacle.empty()) return Device::cuda();
  if (request == "auto") return Device::cpu();
  throw Error(fmt::format("device cuda was asked for, but {}; use --device cpu", obstacle));
}

}  // namespace vicinal
