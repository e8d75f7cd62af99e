// Which columns of a table are features, and what they hold.
#pragma once

#include "vicinal/graph/features.hpp"
#include "vicinal/graph/formats/reading.hpp"

namespace vicinal {

/// Adds its columns to the schema. A table of ids and labels alone gives a matrix without columns.
/// Those that `kept` names are features, whatever they look like.
Features read_feature_table(const Path& path, Reading& reading,
                            const std::vector<FeatureColumn>& kept);

/// The nodes of a table that has ids, in the order of its rows; or none.
std::optional<Nodes> nodes_in_table_order(const Path& path, Reading reading);

}  // namespace vicinal
