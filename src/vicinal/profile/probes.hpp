// Work that strains one resource and nothing else.
#pragma once

#include <algorithm>
#include <cmath>

#include "vicinal/core/context.hpp"
#include "vicinal/profile/resource.hpp"

namespace vicinal::profiling {

Amounts probe_cpu(Context& context);
Amounts probe_gpu(Context& context, bool has_peers);

/// `amount` over the time of the quickest run: whatever else happens can only slow one down.
inline double best_rate(Context& context, double amount, const Work& work) {
  constexpr double least_ms = 60;
  double best_ms = HUGE_VAL;
  double spent_ms = 0;
  for (int run = 0; run < 3 || spent_ms < least_ms; ++run) {
    const double milliseconds = std::max(context.time_ms(work), 1e-3);
    best_ms = std::min(best_ms, milliseconds);
    // The first run may load a kernel, and says little.
    if (run > 0) spent_ms += milliseconds;
  }
  return 1000 * amount / best_ms;
}

}  // namespace vicinal::profiling
