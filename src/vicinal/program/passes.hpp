#pragma once

#include <vector>

#include "vicinal/program/op_graph.hpp"

namespace vicinal {

/// The nodes that the outputs and the effects need, in the graph's order.
std::vector<Node> needed_nodes(const OpGraph& graph, const std::vector<Value>& outputs);

/// Lets an op do the `pointwise` that alone reads its result, so that the result is never stored.
void fuse_epilogues(std::vector<Node>& nodes, const std::vector<Value>& outputs);

}  // namespace vicinal
