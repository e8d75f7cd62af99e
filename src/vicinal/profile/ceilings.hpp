// The most that a device can do, as measured on it.
#pragma once

#include <string>

#include "vicinal/core/device.hpp"
#include "vicinal/profile/resource.hpp"

namespace vicinal::profiling {

struct Ceilings {
  std::string device;  ///< its name, and a CPU's threads
  bool on_gpu = false;
  Amounts rates = {};  ///< in a second; 0 for what the device lacks
  bool is_recalled = false;
};

struct CeilingsRequest {
  bool refreshes = false;
  bool has_peers = false;  ///< measures the link to other GPUs, which makes a context on each
};

/// From the user's cache, if it has them. Measuring takes a second or two, in which the device
/// should be idle. A CPU's are those of all of the calling thread's `thread_count`.
Ceilings find_ceilings(Device device, CeilingsRequest request = {});

}  // namespace vicinal::profiling
