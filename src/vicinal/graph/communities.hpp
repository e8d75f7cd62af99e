#pragma once

#include <vector>

#include "vicinal/core/context.hpp"
#include "vicinal/graph/csr.hpp"

namespace vicinal {

/// A label for each row of a square matrix, as int32 on the host: rows with one label share many
/// columns. It runs on the context's device, where the matrix's arrays may already be.
Tensor find_communities(Context& context, const Csr& matrix);

/// The rows, community by community.
std::vector<NodeId> order_by_community(const Tensor& labels);

/// The fraction of entries whose row and column lie within `reach` places of each other in `order`
/// (an empty one is 0, 1, 2, ...), estimated from a sample. The matrix is on the host.
double locality(const Csr& matrix, const std::vector<NodeId>& order, Index reach);

}  // namespace vicinal
