// Choosing among the columns of features that have been read, and matching them to a model's.
#pragma once

#include "vicinal/graph/dataset.hpp"
#include "vicinal/graph/formats/options.hpp"

namespace vicinal {

/// The schema's; or for an array that is taken whole, one without a name for each of its own.
std::vector<FeatureColumn> feature_columns_of(const Dataset& data);

/// Where in the matrix each column's features start, and then their end.
std::vector<NodeId> starts_of(const std::vector<FeatureColumn>& columns);

/// Keeps these of `feature_columns_of`, in this order.
void keep_feature_columns(Dataset& data, const std::vector<Index>& kept);

/// What the options choose, of an array or a converted data set.
void choose_feature_columns(Dataset& data, const ReadOptions& options);

/// Brings the columns and their categories into a model's order: by name where both have names.
/// Throws an InputError for one that is missing.
void match_feature_columns(Dataset& data, const Schema& trained);

}  // namespace vicinal
