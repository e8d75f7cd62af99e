// What the benchmarks share: where their graphs come from.
#pragma once

#include <string>

#include "vicinal/core/context.hpp"
#include "vicinal/graph/read_dataset.hpp"

namespace vicinal::cli {

/// Generates the shape of that name, or else reads the path.
Dataset load_benchmark(const std::string& name, double scale, const DatasetOptions& options);

/// "reddit-shaped" for a shape, since it is not the real graph; a path as it is.
std::string benchmark_label(const std::string& name);

Tensor random_features(Index rows, Index width);
Graph in_community_order(Context& context, const Graph& graph);

}  // namespace vicinal::cli
