// Some of a data set's nodes, as a user lists them.
#pragma once

#include <vector>

#include "vicinal/graph/nodes.hpp"
#include "vicinal/io/text_options.hpp"

namespace vicinal {

/// In the order of a .npy, or of a table's one column or its column of ids, which may be called
/// `id_name`. Throws an InputError for an id that is unknown or comes again.
std::vector<NodeId> read_node_list(const Path& path, const Nodes& nodes, const std::string& id_name,
                                   const TextOptions& options);

}  // namespace vicinal
