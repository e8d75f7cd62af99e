// For files that call CUPTI.
#pragma once

#include <string_view>

#include <cupti.h>
#include <fmt/format.h>

#include "vicinal/core/error.hpp"
#include "vicinal/core/lazy_library.hpp"

#define VICINAL_CUPTI(function) VICINAL_LAZY("cupti", CUDA_VERSION / 1000, function)

namespace vicinal::profiling {

inline void check(CUptiResult status, const char* action) {
  if (status == CUPTI_SUCCESS) return;
  if (status == CUPTI_ERROR_VIRTUALIZED_DEVICE_INSUFFICIENT_PRIVILEGES) {
    throw Error(
        "the hypervisor keeps them from this virtual machine; have the host set its vGPU's "
        "`enable_profiling=1`");
  }
  if (status == CUPTI_ERROR_INSUFFICIENT_PRIVILEGES) {
    throw Error(
        "the driver keeps them for administrators; run as root (in a container, with --cap-add "
        "SYS_ADMIN), or put `options nvidia NVreg_RestrictProfilingToAdminUsers=0` in "
        "/etc/modprobe.d/nvidia-profiling.conf and reboot");
  }
  if (status == CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED ||
      status == CUPTI_ERROR_HARDWARE_BUSY) {
    throw Error("another profiler, such as Nsight, DCGM or PyTorch's, holds CUPTI; run without it");
  }
  const char* cause = "an unknown error";
  VICINAL_CUPTI(cuptiGetResultString)(status, &cause);
  throw Error(fmt::format("CUPTI failed ({}): {}", action, cause));
}

inline bool mentions(std::string_view name, std::string_view word) {
  return name.find(word) != std::string_view::npos;
}

}  // namespace vicinal::profiling
