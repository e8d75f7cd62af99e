// What the recorder needs of CUDA and CUPTI, without their headers.
#pragma once

#include <functional>
#include <memory>

#include "vicinal/profile/log.hpp"

namespace vicinal::profiling {

/// Calls of the two `watch` functions sit behind `if constexpr (cupti_built)`.
inline constexpr bool cupti_built = VICINAL_WITH_CUPTI != 0;

/// The calling thread's.
int current_gpu();
/// Waits for all of a GPU's work, unless a graph is being captured there.
void finish_gpu_work(int gpu, void* stream = nullptr);

/// NVTX's ranges, which Nsight shows.
void push_range(const char* name);
void pop_range();

struct KernelSample {
  std::uint32_t launch;  ///< CUPTI's number for the call
  Interval time;
  Amounts amounts;
};

/// While it lives, kernels are run as often as the GPU's counters need, with memory put back
/// between.
class CounterWatch {
 public:
  CounterWatch() = default;
  CounterWatch(const CounterWatch&) = delete;
  CounterWatch& operator=(const CounterWatch&) = delete;
  virtual ~CounterWatch() = default;

  virtual std::vector<KernelSample> samples() const = 0;
  /// Why counting stopped, or an empty string.
  virtual std::string failure() const = 0;
};

/// While it lives, every kernel and copy of this process is timed.
class ActivityWatch {
 public:
  ActivityWatch() = default;
  ActivityWatch(const ActivityWatch&) = delete;
  ActivityWatch& operator=(const ActivityWatch&) = delete;
  virtual ~ActivityWatch() = default;

  /// Waits for a GPU. False if no record of that wait comes, since another profiler has CUPTI.
  virtual bool still_sees(int gpu) const = 0;
  /// Adds all work that has ended so far.
  virtual void collect(Log& log, const std::vector<KernelSample>& samples) const = 0;
};

// These throw an Error that says why they cannot, and how to change that.

std::unique_ptr<ActivityWatch> watch_activity();
/// `is_wanted` is asked on the thread that launches a kernel.
std::unique_ptr<CounterWatch> watch_counters(int gpu, std::function<bool()> is_wanted);

}  // namespace vicinal::profiling
