// Bringing columns of features to a size near 1, so that none drowns the others.
#pragma once

#include <cstdint>
#include <vector>

#include "vicinal/graph/shard.hpp"

namespace vicinal {

enum class Scaling : std::uint8_t { automatic, always, never };

Scaling parse_scaling(std::string_view name);
std::string_view name_of(Scaling scaling);

/// A model reads (feature - mean) / scale. Both are empty if it takes the features as they are.
struct FeatureScale {
  std::vector<float> means = {};
  std::vector<float> scales = {};

  Index scaled_columns() const;
};

/// On the training nodes of that split: docs/data.md gives the rule. Sparse features are left as
/// they are.
FeatureScale fit_feature_scale(const Dataset& data, const Tensor& split, Scaling scaling);

/// By the same rule; without a split, on all edges.
FeatureScale fit_edge_scale(const Dataset& data, const Tensor& split, Scaling scaling);

/// These also put the columns in `order`, if there is one, which saves a copy.
Features scaled(const Features& given, const FeatureScale& scale,
                const std::vector<NodeId>& order = {});
void scale_features(DatasetShard& shard, const FeatureScale& scale,
                    const std::vector<NodeId>& order = {});
void scale_edge_features(Dataset& data, const FeatureScale& scale);

}  // namespace vicinal
