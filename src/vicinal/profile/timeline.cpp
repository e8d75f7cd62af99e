#include "vicinal/profile/timeline.hpp"

#include <algorithm>
#include <limits>

#include <fmt/format.h>

#include "vicinal/profile/json.hpp"

namespace vicinal::profiling {
namespace {

/// Of one process. A viewer chokes on much more.
constexpr Index most_spans = 100'000;

class Timeline {
 public:
  Timeline(std::string& events, Time start) : events_(&events), midnight_(start / day * day) {}

  struct Event {
    std::string_view name;
    SpanKind kind;
    Interval time;
    std::string_view kernel = {};
  };

  void add(int rank, const std::string& track, const Event& event) {
    // From midnight, so that a double keeps the nanoseconds and all processes agree.
    const Time begin = event.time.begin - midnight_;
    *events_ += fmt::format(
        R"({{"name":{},"cat":"{}","ph":"X","pid":{},"tid":{},"ts":{:.3f},"dur":{:.3f}{}}},)"
        "\n",
        json_string(event.name), name_of(event.kind), rank, track_of(rank, track),
        1e-3 * static_cast<double>(begin),
        1e-3 * static_cast<double>(event.time.end - event.time.begin),
        event.kernel.empty()
            ? ""
            : fmt::format(R"(,"args":{{"kernel":{}}})", json_string(event.kernel)));
  }

 private:
  std::size_t track_of(int rank, const std::string& name) {
    auto& tracks = tracks_[rank];
    if (tracks.empty()) name_track("process_name", rank, 0, fmt::format("rank {}", rank));
    const auto [track, is_new] = tracks.try_emplace(name, tracks.size() + 1);
    if (is_new) name_track("thread_name", rank, track->second, name);
    return track->second;
  }

  void name_track(std::string_view what, int rank, std::size_t track, std::string_view name) {
    *events_ += fmt::format(R"({{"name":"{}","ph":"M","pid":{},"tid":{},"args":{{"name":"{}"}}}},)"
                            "\n",
                            what, rank, track, name);
  }

  static constexpr Time day = Time{86'400} * 1'000'000'000;

  std::string* events_;
  Time midnight_;
  std::map<int, std::map<std::string, std::size_t>> tracks_;
};

}  // namespace

void add_timeline(Findings& findings, const Log& log, const Owners& owners) {
  Time end = std::numeric_limits<Time>::max();
  if (std::ssize(log.spans) > most_spans) end = log.spans[most_spans].time.begin;
  if (std::ssize(log.work) > 2 * most_spans) end = std::min(end, log.work[2 * most_spans].launched);
  if (end != std::numeric_limits<Time>::max()) {
    findings.notes.emplace_back(
        "The trace shows only the start of this long run; the table has all of it.");
  }

  Timeline timeline(findings.events, log.start);
  for (const LoggedSpan& span : log.spans) {
    if (span.time.begin >= end) break;
    timeline.add(span.rank, fmt::format("thread {}", span.thread),
                 {span.name, span.kind, span.time});
  }
  for (const GpuWork& work : log.work) {
    if (work.launched >= end) continue;
    const Index place = owners.span_of(work);
    const std::string track = fmt::format("GPU stream {}", work.stream);
    if (place == no_span) {
      timeline.add(owners.rank_of(work.thread), track, {work.name, work.kind, work.time});
    } else {
      const LoggedSpan& owner = log.spans[place];
      timeline.add(owner.rank, track, {owner.name, owner.kind, work.time, work.name});
    }
  }
}

std::string chrome_trace(const Findings& findings) {
  const std::string_view events = findings.events;
  return fmt::format("{{\"traceEvents\":[\n{}\n]}}\n", events.substr(0, events.rfind(',')));
}

}  // namespace vicinal::profiling
