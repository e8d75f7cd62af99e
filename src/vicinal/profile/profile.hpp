// A run's work, set against the ceilings of its device.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "vicinal/profile/ceilings.hpp"
#include "vicinal/profile/findings.hpp"

namespace vicinal::profiling {

struct ProfileRow : Total {
  /// Of each roof. It is 0 where the work did not use it, or by its counts would pass it.
  Amounts fractions = {};
  std::optional<Resource> roof = {};  ///< of which it reaches the largest shard
  std::string verdict = {};           ///< what limits it, in plain words

  double fraction() const { return roof ? fractions[*roof] : 0; }
  /// FLOPs for each of `amounts.bytes()`.
  std::optional<double> intensity() const;
};

struct Profile {
  std::string title;
  Ceilings ceilings;                  ///< as they are drawn
  std::vector<ProfileRow> rows = {};  ///< the longest first
  std::map<int, double> wait_seconds = {};
  std::vector<std::string> notes = {};
  std::string trace = {};  ///< in Chrome's format

  /// `counters` if any row's are.
  Counts counts() const;
  /// A sentence that says where the counts come from.
  std::string source() const;
  bool has_ranks() const;
  /// The few that take the most time, on the rank that has the longest.
  std::vector<const ProfileRow*> top_rows() const;
};

Profile make_profile(std::string_view title, Ceilings ceilings, const Findings& findings = {});

}  // namespace vicinal::profiling
