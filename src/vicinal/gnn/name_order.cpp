#include "vicinal/gnn/name_order.hpp"

#include <array>
#include <numeric>

#include "vicinal/graph/edge_features.hpp"
#include "vicinal/graph/feature_columns.hpp"
#include "vicinal/graph/renumber.hpp"
#include "vicinal/graph/rows.hpp"
#include "vicinal/io/text.hpp"

namespace vicinal {
namespace {

/// Gives an order's places, and the places' order; or nothing if nothing moves.
std::vector<NodeId> inverse_of(const std::vector<NodeId>& order) {
  return std::ranges::is_sorted(order) ? std::vector<NodeId>()
                                       : places_in(order, std::ssize(order));
}

Tensor in_last_axis(const Tensor& tensor, const std::vector<NodeId>& order) {
  const Features rows(tensor.reshape({tensor.rows(), tensor.columns()}));
  return rows.take_columns(order).dense().reshape(tensor.shape());
}

std::vector<NodeId> places_by_name(const std::vector<std::string>& names) {
  StringList lowered;
  for (const std::string& name : names) lowered.push_back(lower_case(name));
  return inverse_of(sorted_order(lowered));
}

std::vector<NodeId> places_by_name(const std::vector<FeatureColumn>& columns) {
  const std::vector<NodeId> starts = starts_of(columns);
  std::vector<NodeId> features;
  for (const Index column : columns_by_name(columns)) {
    for (NodeId place = starts[column]; place < starts[column + 1]; ++place) {
      features.push_back(place);
    }
  }
  return inverse_of(features);
}

Tensor in_axis(const Tensor& tensor, Index axis, const std::vector<NodeId>& order) {
  const Shape& shape = tensor.shape();
  const Index inner =
      std::accumulate(shape.begin() + axis + 1, shape.end(), Index{1}, std::multiplies());
  std::vector<NodeId> rows(tensor.size() / inner);
  for (std::size_t i = 0; i < rows.size(); ++i) {
    rows[i] = static_cast<NodeId>(i - i % order.size()) + order[i % order.size()];
  }
  return take_rows(tensor.reshape({std::ssize(rows), inner}), Tensor::of(rows)).reshape(shape);
}

enum class Side : std::uint8_t { first, last };

/// Reorders every axis of the weights that grows with those columns, as `wider` shows. Such an axis
/// holds some blocks of all the columns, and perhaps others after or before those.
void unsort_axes(Checkpoint& model, const Architecture& wider, const std::vector<NodeId>& places,
                 Side blocks_lie) {
  const Index width = std::ssize(places);
  for (const nn::Parameter& grown :
       places.empty() ? std::vector<nn::Parameter>() : nn::parameters_of(wider)) {
    Tensor& tensor = model.weights.at(grown.name);
    for (Index axis = 0; axis < tensor.rank(); ++axis) {
      const Index size = tensor.shape()[axis];
      const Index blocks = grown.shape[axis] - size;
      if (blocks == 0) continue;
      std::vector<NodeId> order(size);
      std::iota(order.begin(), order.end(), 0);
      const Index start = blocks_lie == Side::first ? 0 : size - blocks * width;
      for (Index i = 0; i < blocks * width; ++i) {
        order[start + i] = static_cast<NodeId>(start + i / width * width + places[i % width]);
      }
      tensor = in_axis(tensor, axis, order);
    }
  }
}

}  // namespace

std::vector<Index> columns_by_name(const std::vector<FeatureColumn>& columns) {
  StringList names;
  for (const FeatureColumn& column : columns) names.push_back(lower_case(column.name));
  const std::vector<NodeId> order = sorted_order(names);
  return {order.begin(), order.end()};
}

void ColumnOrder::sort_labels(Dataset& data) {
  if (data.task == Task::classes || std::ssize(data.schema.labels) != data.classes) return;
  label_places_ = places_by_name(data.schema.labels);
  if (!label_places_.empty()) data.labels = in_last_axis(data.labels, inverse_of(label_places_));
}

void ColumnOrder::sort_columns(Dataset& data) {
  feature_places_ = places_by_name(data.schema.features);
  edge_feature_places_ = places_by_name(data.schema.edge_features);
  if (!edge_feature_places_.empty()) {
    data.edge_features = edge_features_of(data).take_columns(inverse_of(edge_feature_places_));
  }
  sort_repeated_edges(data);
}

std::vector<NodeId> ColumnOrder::features() const {
  return inverse_of(feature_places_);
}

Checkpoint ColumnOrder::unsorted(Checkpoint model) const {
  std::array wider{model.architecture, model.architecture, model.architecture};
  ++wider[0].widths.front();
  ++wider[1].widths.back();
  for (Index* count : {&wider[2].edge_features, &wider[2].head_features}) {
    *count += *count > 0 ? 1 : 0;
  }
  unsort_axes(model, wider[0], feature_places_, Side::first);
  unsort_axes(model, wider[1], label_places_, Side::first);
  unsort_axes(model, wider[2], edge_feature_places_, Side::last);
  const auto unsort = [](std::vector<float>& values, const std::vector<NodeId>& places) {
    const std::vector<float> sorted = values;
    for (std::size_t i = 0; i < sorted.size() && !places.empty(); ++i) {
      values[i] = sorted[places[i]];
    }
  };
  unsort(model.readout.means, label_places_);
  unsort(model.readout.scales, label_places_);
  unsort(model.preparation.edge_scale.means, edge_feature_places_);
  unsort(model.preparation.edge_scale.scales, edge_feature_places_);
  return model;
}

}  // namespace vicinal
