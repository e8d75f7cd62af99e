// Single ops, for callers that bring the rest: the `aggregate` command and imported models.
#pragma once

#include "vicinal/ir/function.hpp"
#include "vicinal/nn/layer.hpp"

namespace vicinal::nn {

/// Of the neighbours' rows, each times its edge's weight. The gradient of a weighted extreme needs
/// float32.
Value aggregate(GraphRef graph, Value x, Reduce reduce);

/// GAT's, from a number for each head at each end.
Value additive_attention(GraphRef graph, Value values, Value of_sources, Value of_targets,
                         float slope, const DropoutRate& rate = {});

}  // namespace vicinal::nn
