#pragma once

#include <string>

#include "vicinal/ops/aggregate/aggregate.hpp"

namespace vicinal::cli {

/// What trials chose for this graph, job and width: now, or in an earlier run that saved it in
/// `file`. An empty `file` is the one in the user's cache. All ranks call it together.
Tuning tune_or_recall(const GraphShare& graph, const AggregateOptions& options,
                      const std::string& file);

/// The options that ask for this tuning, such as "--exchange direct --chunk 128".
std::string as_options(const Tuning& tuning);

}  // namespace vicinal::cli
