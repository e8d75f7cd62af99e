// A run's work, added up.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "vicinal/profile/log.hpp"

namespace vicinal::profiling {

/// Where a row's FLOPs and bytes come from.
enum class Counts : std::uint8_t { none, costs, counters };

std::string_view name_of(Counts counts);
std::string_view name_of(SpanKind kind);

/// All calls of one name on one rank.
struct Total {
  SpanKind kind = SpanKind::op;
  std::string name;
  int rank = 0;
  bool on_gpu = false;
  Counts counts = Counts::none;
  Index calls = 0;
  double seconds = 0;       ///< in which the device worked for it, without its exchanges and waits
  double wait_seconds = 0;  ///< for other ranks
  Amounts amounts = {};
};

struct Findings {
  std::vector<Total> totals = {};
  std::map<int, double> wait_seconds = {};  ///< of each rank that waited, also between ops
  std::vector<std::string> notes = {};
  /// The events of Chrome's trace format, each followed by a comma.
  std::string events = {};

  /// Another process's.
  Findings& operator+=(const Findings& more);
};

Findings add_up(const Log& log);

}  // namespace vicinal::profiling
