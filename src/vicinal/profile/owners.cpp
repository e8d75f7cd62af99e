#include "vicinal/profile/owners.hpp"

#include <algorithm>

namespace vicinal::profiling {

Owners::Owners(const Log& log) : log_(&log) {
  for (Index place = 0; const LoggedSpan& span : log.spans) spans_[span.thread].push_back(place++);
}

Index Owners::innermost(const GpuWork& work, bool of_regions) const {
  const auto thread = spans_.find(work.thread);
  if (thread == spans_.end()) return no_span;
  const std::vector<Index>& spans = thread->second;
  const auto later = std::ranges::upper_bound(
      spans, work.launched, {}, [&](Index place) { return log_->spans[place].time.begin; });
  Index place = later == spans.begin() ? no_span : *(later - 1);
  for (; place != no_span; place = log_->spans[place].parent) {
    const LoggedSpan& span = log_->spans[place];
    const bool fits = of_regions ? span.kind == SpanKind::region && !span.is_whole
                                 : span.kind == SpanKind::op || span.kind == SpanKind::exchange;
    if (fits && span.time.holds(work.launched)) break;
  }
  return place;
}

Index Owners::span_of(const GpuWork& work) const {
  return innermost(work, false);
}

int Owners::rank_of(ThreadId thread) const {
  const auto known = spans_.find(thread);
  return known == spans_.end() ? log_->rank : log_->spans[known->second.back()].rank;
}

bool Owners::is_in(const GpuWork& work, const LoggedSpan& region) const {
  return region.time.holds(work.launched) &&
         (region.is_whole || work.thread == region.thread || innermost(work, true) == no_span);
}

}  // namespace vicinal::profiling
