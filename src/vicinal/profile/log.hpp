// What was seen of one process's run, before anything is added up.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "vicinal/core/trace.hpp"
#include "vicinal/profile/resource.hpp"

namespace vicinal::profiling {

/// Nanoseconds since 1970, on a clock that never jumps.
using Time = std::int64_t;
Time now();

/// The system's number for a thread.
using ThreadId = std::uint32_t;
ThreadId this_thread();

struct Interval {
  Time begin = 0;
  Time end = 0;

  bool holds(Time time) const { return begin <= time && time <= end; }
};

inline constexpr Index no_span = -1;

struct LoggedSpan {
  SpanKind kind = SpanKind::op;
  std::string_view name;
  Cost cost = {};
  int rank = 0;
  bool on_gpu = false;
  bool is_counted = false;  ///< the counters ran for this call, and stand for those like it
  bool is_whole = false;    ///< a region that has all threads' work
  ThreadId thread = 0;
  Index parent = no_span;  ///< on the same thread
  Interval time = {};      ///< on the host
};

/// A kernel or a copy.
struct GpuWork {
  SpanKind kind = SpanKind::kernel;
  std::string_view name;
  ThreadId thread = 0;  ///< that launched it
  Time launched = 0;
  Interval time = {};  ///< on the GPU
  std::uint32_t stream = 0;
  std::optional<Amounts> amounts = {};  ///< a copy's, or those of a kernel that was counted
};

/// Holds each name once, made fit to print.
class NamePool {
 public:
  std::string_view keep(std::string_view name);

 private:
  std::shared_ptr<std::set<std::string, std::less<>>> names_ =
      std::make_shared<std::set<std::string, std::less<>>>();
};

struct Log {
  int rank = 0;  ///< of threads that never said theirs
  Time start = 0;
  bool sees_gpu = false;  ///< or else the host waited for the GPU at both ends of each span
  std::vector<LoggedSpan> spans = {};  ///< in the order of their beginnings
  std::vector<GpuWork> work = {};
  std::vector<std::string> notes = {};
  NamePool span_names = {};
  NamePool work_names = {};
};

/// A mangled name as a reader would say it: without its result, namespaces or parameters.
std::string kernel_name(const char* symbol);

}  // namespace vicinal::profiling
