// What the benchmarks share: where their graphs come from, and how anything is timed.
#pragma once

#include <string>

#include "cli/commands.hpp"

namespace vicinal::cli {

/// Generates the shape of that name, or else reads the path.
Dataset load_benchmark(const std::string& name, double scale, const DatasetOptions& options);

/// "reddit-shaped" for a shape, since it is not the real graph; a path as it is.
std::string benchmark_label(const std::string& name);

/// The median time of `work` after a warm-up. Short work runs several times to a sample, so that
/// the timer's own cost does not count.
double measure_ms(Context& context, const Work& work);

}  // namespace vicinal::cli
