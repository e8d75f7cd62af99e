#include "vicinal/profile/recorder.hpp"

#include <algorithm>
#include <utility>

#include <fmt/format.h>

namespace vicinal::profiling {
namespace {

std::string without_counters(std::string_view cause) {
  return fmt::format("The GPU's counters could not be read, so counts come from costs: {}.", cause);
}

}  // namespace

Recorder::Recorder(Device device, int rank, bool counts)
    : device_(device), log_{.rank = rank, .start = now()} {
  if (device.is_gpu()) {
    watch_gpu(counts);
  } else if (counts) {
    note("Counters are a GPU's; on the CPU, counts come from costs.");
  }
}

void Recorder::watch_gpu(bool counts) {
  gpus_.insert(device_.index);
  try {
    if constexpr (cupti_built) {
      auto watch = watch_activity();
      if (!watch->still_sees(device_.index)) {
        throw Error("another profiler, such as Nsight, holds CUPTI; run without it");
      }
      activity_ = std::move(watch);
      log_.sees_gpu = true;
      if (counts) counters_ = watch_counters(device_.index, [this] { return wants_counts(); });
    } else {
      throw Error("this build has no CUPTI; build with that of CUDA 12.6 or later");
    }
  } catch (const Error& error) {
    note(activity_ ? without_counters(error.what())
                   : fmt::format("Kernels could not be seen or counted, so the host waited for "
                                 "each op and timed it: {}.",
                                 error.what()));
  }
}

void Recorder::note(std::string sentence) {
  const std::scoped_lock lock(mutex_);
  log_.notes.push_back(std::move(sentence));
}

Work Recorder::begin(const Context& context, const SpanLabel& label) {
  return open(label, context.device(), context.traced_rank(), context.backend().stream());
}

void Recorder::set_case(const Context& context, std::string_view name) {
  const std::scoped_lock lock(mutex_);
  cases_[context.traced_rank()] = name;
}

void Recorder::begin_whole(std::string_view name) {
  end_whole_ = begin_region(name, {});
  log_.spans.front().is_whole = true;
}

std::string_view Recorder::name_for(const SpanLabel& label, int rank) {
  const auto in_case = label.kind == SpanKind::wait ? cases_.end() : cases_.find(rank);
  if (label.width == 0 && in_case == cases_.end()) return log_.span_names.keep(label.name);
  std::string name(label.name);
  if (label.width > 0) name += fmt::format(", width {}", label.width);
  if (in_case != cases_.end()) name += fmt::format(" ({})", in_case->second);
  return log_.span_names.keep(name);
}

/// An op inside an op, or a region inside itself, would be counted twice.
bool Recorder::is_part_of(const SpanLabel& label, std::string_view name, Index parent) const {
  for (Index up = parent; up != no_span; up = log_.spans[up].parent) {
    const LoggedSpan& outer = log_.spans[up];
    if (label.kind == outer.kind && (label.kind == SpanKind::op || name == outer.name)) return true;
  }
  return false;
}

Work Recorder::begin_region(std::string_view name, const Cost& cost) {
  return open({.name = name, .cost = cost, .kind = SpanKind::region}, device_, log_.rank, nullptr);
}

Work Recorder::open(const SpanLabel& label, Device device, int rank, void* stream) {
  if (!is_recording_) return {};
  const bool waits = device.is_gpu() && !log_.sees_gpu && label.kind != SpanKind::wait;
  const auto settle = [=] {
    if constexpr (cuda_built) {
      if (waits) finish_gpu_work(device.index, stream);
    }
  };
  settle();

  const std::scoped_lock lock(mutex_);
  std::vector<Index>& stack = open_spans_[this_thread()];
  const Index parent = stack.empty() ? no_span : stack.back();
  const std::string_view name = name_for(label, rank);
  if (is_part_of(label, name, parent)) return {};
  LoggedSpan span{.kind = label.kind,
                  .name = name,
                  .cost = label.cost,
                  .rank = rank,
                  .on_gpu = device.is_gpu(),
                  .thread = this_thread(),
                  .parent = parent};
  if (span.kind == SpanKind::region) {
    ++open_regions_;
    if (parent != no_span) span.rank = log_.spans[parent].rank;
  } else if (counters_ && span.kind != SpanKind::wait) {
    span.is_counted = counted_.insert(likeness_of(span)).second;
  }
  if constexpr (cuda_built) push_range(std::string(name).c_str());
  if (span.on_gpu) gpus_.insert(device.index);
  span.time.begin = now();
  log_.spans.push_back(span);
  stack.push_back(std::ssize(log_.spans) - 1);
  return [self = shared_from_this(), place = stack.back(), settle] {
    settle();
    self->close(place);
  };
}

void Recorder::close(Index place) {
  const std::scoped_lock lock(mutex_);
  LoggedSpan& span = log_.spans[place];
  span.time.end = now();
  std::erase(open_spans_[span.thread], place);
  if (span.kind == SpanKind::region) --open_regions_;
  if constexpr (cuda_built) pop_range();
}

// Others' kernels are counted in regions only, but each time: nothing says that two are alike.
bool Recorder::wants_counts() const {
  const std::scoped_lock lock(mutex_);
  const auto stack = open_spans_.find(this_thread());
  if (stack == open_spans_.end() || stack->second.empty()) return open_regions_ > 0;
  const LoggedSpan& span = log_.spans[stack->second.back()];
  return span.kind == SpanKind::region || span.is_counted;
}

Log Recorder::log() const {
  std::unique_lock lock(mutex_);
  Log log = log_;
  const std::set<int> gpus = gpus_;
  lock.unlock();
  if constexpr (cuda_built) {
    for (const int gpu : gpus) finish_gpu_work(gpu);
  }
  for (LoggedSpan& span : log.spans) {
    if (span.time.end == 0) span.time.end = now();
  }
  if (counters_ && !counters_->failure().empty()) {
    log.notes.push_back(without_counters(counters_->failure()));
  }
  if (activity_) {
    if (!activity_->still_sees(device_.index)) {
      throw Error(
          "another profiler, such as PyTorch's, took CUPTI's records during this profile; use one "
          "at a time");
    }
    activity_->collect(log, counters_ ? counters_->samples() : std::vector<KernelSample>());
  }
  return log;
}

void Recorder::stop() {
  is_recording_ = false;
  if (end_whole_) std::exchange(end_whole_, {})();
  std::unique_lock lock(mutex_);
  // They end after the lock is given back: a launch that they wait for may be waiting for it.
  const auto activity = std::move(activity_);
  const auto counters = std::move(counters_);
  lock.unlock();
}

}  // namespace vicinal::profiling
