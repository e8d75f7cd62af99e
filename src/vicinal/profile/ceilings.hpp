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

/// Takes a second or two, in which the device should be idle. A CPU's are those of all of the
/// calling thread's `thread_count`.
Ceilings measure_ceilings(Device device);

/// From the user's cache, unless it lacks them or `refreshes` is set.
Ceilings find_ceilings(Device device, bool refreshes = false);

}  // namespace vicinal::profiling
