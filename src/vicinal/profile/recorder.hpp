#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <tuple>

#include "vicinal/profile/gpu/watch.hpp"

namespace vicinal::profiling {

/// Calls that agree in this are taken to do the same work, so only the first is counted.
using Likeness = std::tuple<int, std::string_view, Index, Index>;

inline Likeness likeness_of(const LoggedSpan& span) {
  return {span.rank, span.name, span.cost.flops, span.cost.bytes};
}

/// Logs the spans of all threads and, on a GPU, what runs there. It must be held by a shared_ptr.
class Recorder final : public Trace, public std::enable_shared_from_this<Recorder> {
 public:
  /// What it cannot have, it notes and does without.
  Recorder(Device device, int rank, bool counts);
  ~Recorder() override { stop(); }

  bool is_recording() const override { return is_recording_; }
  Work begin(const Context& context, const SpanLabel& label) override;
  void set_case(const Context& context, std::string_view name) override;
  Work begin_region(std::string_view name, const Cost& cost);
  /// Before any other span: a region with all threads' work, which lasts to the end.
  void begin_whole(std::string_view name);
  void note(std::string sentence);

  /// Waits for the GPUs. Spans that are still open end here.
  Log log() const;
  void stop();

 private:
  void watch_gpu(bool counts);
  Work open(const SpanLabel& label, Device device, int rank, void* stream);
  std::string_view name_for(const SpanLabel& label, int rank);
  bool is_part_of(const SpanLabel& label, std::string_view name, Index parent) const;
  void close(Index place);
  bool wants_counts() const;

  Device device_;
  std::atomic<bool> is_recording_ = true;
  mutable std::mutex mutex_;
  Log log_;
  std::map<ThreadId, std::vector<Index>> open_spans_;
  Index open_regions_ = 0;
  std::set<Likeness> counted_;
  std::map<int, std::string> cases_;  ///< by rank
  std::set<int> gpus_;
  Work end_whole_;
  std::unique_ptr<ActivityWatch> activity_;
  std::unique_ptr<CounterWatch> counters_;
};

}  // namespace vicinal::profiling
