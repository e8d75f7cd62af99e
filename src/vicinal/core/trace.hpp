// What a rank tells a profiler of its work. Without a profiler, a Span is one test of a pointer.
#pragma once

#include <cstdint>
#include <string_view>

#include "vicinal/core/context.hpp"
#include "vicinal/core/cost.hpp"

namespace vicinal {

enum class SpanKind : std::uint8_t {
  op,        ///< one inside another is only a part of it
  exchange,  ///< rows on their way between ranks
  wait,      ///< for other ranks, on the host
  region,    ///< of the user's
  // What a GPU is seen to run.
  kernel,
  copy,
};

struct SpanLabel {
  std::string_view name;
  Cost cost = {};
  Index width = 0;  ///< of the rows, if the name does not say it
  SpanKind kind = SpanKind::op;
};

class Trace {
 public:
  Trace() = default;
  Trace(const Trace&) = delete;
  Trace& operator=(const Trace&) = delete;
  virtual ~Trace() = default;

  virtual bool is_recording() const = 0;
  /// From any thread. The result ends the span without throwing, or is empty if none began.
  virtual Work begin(const Context& context, const SpanLabel& label) = 0;
  /// Keeps this rank's later ops apart from those of the same name, as a benchmark's cases must be.
  virtual void set_case(const Context& /*context*/, std::string_view /*name*/) {}
};

inline bool is_traced(const Context& context) {
  return context.trace() != nullptr && context.trace()->is_recording();
}

inline void trace_case(const Context& context, std::string_view name) {
  if (is_traced(context)) context.trace()->set_case(context, name);
}

/// Names the work that this thread does or queues while it lives.
class Span {
 public:
  Span(const Context& context, const SpanLabel& label) {
    if (is_traced(context)) end_ = context.trace()->begin(context, label);
  }
  Span(const Span&) = delete;
  Span& operator=(const Span&) = delete;
  ~Span() {
    if (end_) end_();
  }

 private:
  Work end_;
};

inline constexpr SpanLabel waiting_for_ranks{.name = "wait", .kind = SpanKind::wait};

}  // namespace vicinal
