// Chrome's trace format, which Perfetto and chrome://tracing show.
#pragma once

#include <string>

#include "vicinal/profile/findings.hpp"
#include "vicinal/profile/owners.hpp"

namespace vicinal::profiling {

/// Each rank is a process, with a track for each of its threads and streams.
void add_timeline(Findings& findings, const Log& log, const Owners& owners);

/// The whole file.
std::string chrome_trace(const Findings& findings);

}  // namespace vicinal::profiling
