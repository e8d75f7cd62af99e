#include "vicinal/profile/findings.hpp"

#include <algorithm>
#include <limits>
#include <set>

#include "vicinal/io/choices.hpp"
#include "vicinal/profile/owners.hpp"
#include "vicinal/profile/recorder.hpp"
#include "vicinal/profile/timeline.hpp"

namespace vicinal::profiling {
namespace {

using Pieces = std::vector<const GpuWork*>;

double seconds_of(Time nanoseconds) {
  return 1e-9 * static_cast<double>(nanoseconds);
}

/// The time in which any of them ran.
Time busy_time(Pieces pieces) {
  std::ranges::sort(pieces, {}, [](const GpuWork* work) { return work->time.begin; });
  Time busy = 0;
  Time reached = std::numeric_limits<Time>::min();
  for (const GpuWork* work : pieces) {
    if (work->time.end <= reached) continue;
    busy += work->time.end - std::max(work->time.begin, reached);
    reached = work->time.end;
  }
  return busy;
}

struct Counted {
  Counts counts = Counts::none;
  Amounts amounts = {};
};

Counted from_cost(const LoggedSpan& span, bool on_gpu) {
  const Amounts amounts = amounts_of(span.cost, on_gpu);
  return {amounts == Amounts() ? Counts::none : Counts::costs, amounts};
}

Counted counted_in(const GpuWork& work) {
  if (!work.amounts) return {};
  return {work.kind == SpanKind::kernel ? Counts::counters : Counts::costs, *work.amounts};
}

class Adder {
 public:
  explicit Adder(const Log& log) : log_(log), owners_(log), calls_(log.spans.size()) {
    for (const GpuWork& work : log.work) by_launch_.push_back(&work);
    std::ranges::stable_sort(by_launch_, {}, &GpuWork::launched);
    for (const GpuWork* work : by_launch_) {
      const Index owner = owners_.span_of(*work);
      if (owner != no_span) calls_[owner].pieces.push_back(work);
    }
    for (std::size_t i = 0; i < calls_.size(); ++i) {
      charge_parents(log.spans[i]);
      if (log.spans[i].is_counted) keep_sample(log.spans[i], calls_[i].pieces);
    }
  }

  Findings findings() && {
    for (std::size_t i = 0; i < calls_.size(); ++i) add_span(log_.spans[i], calls_[i]);
    for (const GpuWork* work : by_launch_) {
      if (owners_.span_of(*work) != no_span) continue;
      const Counted counted = counted_in(*work);
      add({work->kind, std::string(work->name), owners_.rank_of(work->thread), true, counted.counts,
           1, seconds_of(busy_time({work})), 0, counted.amounts});
    }
    findings_.notes = log_.notes;
    add_timeline(findings_, log_, owners_);
    return std::move(findings_);
  }

 private:
  struct Call {
    Pieces pieces;
    Time apart = 0;   ///< in the exchanges and waits right inside it
    Time waited = 0;  ///< in waits at any depth
  };

  void charge_parents(const LoggedSpan& span) {
    if (span.kind != SpanKind::wait && span.kind != SpanKind::exchange) return;
    const Time length = span.time.end - span.time.begin;
    if (span.parent != no_span) calls_[span.parent].apart += length;
    if (span.kind != SpanKind::wait) return;
    findings_.wait_seconds[span.rank] += seconds_of(length);
    for (Index up = span.parent; up != no_span; up = log_.spans[up].parent) {
      calls_[up].waited += length;
    }
  }

  void keep_sample(const LoggedSpan& span, const Pieces& pieces) {
    Amounts sum;
    bool has_kernel = false;
    for (const GpuWork* work : pieces) {
      if (!work->amounts) return;
      sum += *work->amounts;
      has_kernel |= work->kind == SpanKind::kernel;
    }
    // No counter sees what a kernel reads over a link.
    const Amounts stated = amounts_of(span.cost, true);
    for (const Resource link : {Resource::host_link, Resource::peer_link}) {
      sum[link] = std::max(sum[link], stated[link]);
    }
    if (has_kernel) samples_[likeness_of(span)] = sum;
  }

  Counted counted_for(const LoggedSpan& span) const {
    const auto sample = samples_.find(likeness_of(span));
    return sample == samples_.end() ? from_cost(span, span.on_gpu)
                                    : Counted{Counts::counters, sample->second};
  }

  Pieces pieces_in(const LoggedSpan& region) const {
    Pieces pieces;
    auto work = std::ranges::lower_bound(by_launch_, region.time.begin, {}, &GpuWork::launched);
    for (; work != by_launch_.end() && (*work)->launched <= region.time.end; ++work) {
      if (owners_.is_in(**work, region)) pieces.push_back(*work);
    }
    return pieces;
  }

  /// The counters' if they saw every kernel; or else its own cost; or else that of all its parts.
  Counted counted_for_region(const LoggedSpan& region, const Pieces& pieces) const {
    Amounts sum;
    std::set<Counts> kinds;
    std::set<Index> ops;
    for (const GpuWork* work : pieces) {
      const Index owner = owners_.span_of(*work);
      const Counted part = owner == no_span ? counted_in(*work) : counted_for(log_.spans[owner]);
      if (owner == no_span || ops.insert(owner).second) sum += part.amounts;
      const bool is_idle_op = owner != no_span && part.counts == Counts::none;
      if (work->kind == SpanKind::kernel && !is_idle_op) kinds.insert(part.counts);
    }
    if (kinds == std::set{Counts::counters}) return {Counts::counters, sum};
    const Counted stated = from_cost(region, region.on_gpu && (!log_.sees_gpu || !pieces.empty()));
    if (stated.counts != Counts::none || kinds.contains(Counts::none) || sum == Amounts()) {
      return stated;
    }
    return {Counts::costs, sum};
  }

  void add_span(const LoggedSpan& span, const Call& call) {
    if (span.kind == SpanKind::wait) return;
    const bool is_region = span.kind == SpanKind::region;
    const Pieces pieces = is_region ? pieces_in(span) : call.pieces;
    const bool by_host = !span.on_gpu || !log_.sees_gpu || (is_region && pieces.empty());
    // It had nothing to do, or went into a CUDA graph.
    if (!by_host && pieces.empty() && call.waited == 0 && call.apart == 0) return;
    const Time length = span.time.end - span.time.begin - (is_region ? call.waited : call.apart);
    const Counted counted = is_region ? counted_for_region(span, pieces) : counted_for(span);
    add({span.kind, std::string(span.name), span.rank, span.on_gpu && (!log_.sees_gpu || !by_host),
         counted.counts, 1, seconds_of(by_host ? length : busy_time(pieces)),
         seconds_of(call.waited), counted.amounts});
  }

  void add(Total call) {
    const auto [known, is_new] = places_.try_emplace(
        {call.rank, call.kind, call.name, call.on_gpu, call.counts}, findings_.totals.size());
    if (is_new) return findings_.totals.push_back(std::move(call));
    Total& total = findings_.totals[known->second];
    total.calls += call.calls;
    total.seconds += call.seconds;
    total.wait_seconds += call.wait_seconds;
    total.amounts += call.amounts;
  }

  const Log& log_;
  Owners owners_;
  std::vector<Call> calls_;  ///< one for each span
  Pieces by_launch_;
  std::map<Likeness, Amounts> samples_;
  std::map<std::tuple<int, SpanKind, std::string, bool, Counts>, std::size_t> places_;
  Findings findings_;
};

}  // namespace

std::string_view name_of(Counts counts) {
  return name_of_choice(counts, std::to_array<std::string_view>({"none", "costs", "counters"}));
}

std::string_view name_of(SpanKind kind) {
  return name_of_choice(kind, std::to_array<std::string_view>(
                                  {"op", "exchange", "wait", "region", "kernel", "copy"}));
}

Findings& Findings::operator+=(const Findings& more) {
  totals.insert(totals.end(), more.totals.begin(), more.totals.end());
  for (const auto& [rank, seconds] : more.wait_seconds) wait_seconds[rank] += seconds;
  for (const std::string& note : more.notes) {
    if (std::ranges::count(notes, note) == 0) notes.push_back(note);
  }
  events += more.events;
  return *this;
}

Findings add_up(const Log& log) {
  return Adder(log).findings();
}

}  // namespace vicinal::profiling
