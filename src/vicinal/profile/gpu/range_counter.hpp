#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include <cupti_profiler_host.h>
#include <cupti_range_profiler.h>

#include "vicinal/profile/gpu/watch.hpp"

namespace vicinal::profiling {

/// CUPTI's range profiler on one CUDA context, for one kernel at a time.
class RangeCounter {
 public:
  /// The context must be current.
  explicit RangeCounter(CUcontext context);

  /// Just before a launch, and just after.
  void start();
  std::optional<KernelSample> stop(std::uint32_t launch);

 private:
  /// A counter, and what one of its counts adds to a resource.
  struct Metric {
    std::string name;
    Resource resource;
    double worth;
  };

  void open_host(CUcontext context);
  void choose_metrics();
  void configure();

  std::vector<std::uint8_t> available_;  ///< which counters are; the host object keeps reading it
  std::shared_ptr<CUpti_Profiler_Host_Object> host_;
  std::shared_ptr<CUpti_RangeProfiler_Object> target_;
  std::vector<Metric> metrics_;
  std::vector<const char*> names_;  ///< theirs, and last that of the duration
  std::vector<std::uint8_t> configuration_;
  std::vector<std::uint8_t> counts_;
};

}  // namespace vicinal::profiling
