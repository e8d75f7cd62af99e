#include "vicinal/profile/owners.hpp"

#include <algorithm>

namespace vicinal::profiling {

Owners::Owners(const Log& log) : log_(&log) {
  for (Index place = 0; const LoggedSpan& span : log.spans) {
    Thread& thread = threads_[span.thread];
    thread.spans.push_back(place++);
    thread.has_regions |= span.kind == SpanKind::region;
  }
}

Index Owners::span_of(const GpuWork& work) const {
  const auto thread = threads_.find(work.thread);
  if (thread == threads_.end()) return no_span;
  const std::vector<Index>& spans = thread->second.spans;
  const auto later = std::ranges::upper_bound(
      spans, work.launched, {}, [&](Index place) { return log_->spans[place].time.begin; });
  Index place = later == spans.begin() ? no_span : *(later - 1);
  for (; place != no_span; place = log_->spans[place].parent) {
    const LoggedSpan& span = log_->spans[place];
    const bool owns = span.kind == SpanKind::op || span.kind == SpanKind::exchange;
    if (owns && span.time.holds(work.launched)) break;
  }
  return place;
}

int Owners::rank_of(ThreadId thread) const {
  const auto known = threads_.find(thread);
  return known == threads_.end() ? log_->rank : log_->spans[known->second.spans.back()].rank;
}

bool Owners::is_in(const GpuWork& work, const LoggedSpan& region) const {
  const auto thread = threads_.find(work.thread);
  return region.time.holds(work.launched) &&
         (work.thread == region.thread || thread == threads_.end() || !thread->second.has_regions);
}

}  // namespace vicinal::profiling
