#include "vicinal/gnn/name_order.hpp"

#include <fmt/format.h>

#include "vicinal/graph/feature_columns.hpp"
#include "vicinal/graph/renumber.hpp"
#include "vicinal/graph/rows.hpp"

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

}  // namespace

void sort_nodes_by_name(Dataset& data) {
  if (!data.nodes.names) return;
  const std::vector<NodeId> order = sorted_order(data.nodes.names->names());
  if (std::ranges::is_sorted(order)) return;
  take_nodes(data, order);
  data.rows_as_read = Tensor::of(order);
}

ColumnOrder::ColumnOrder(const Dataset& data) {
  StringList columns;
  for (const FeatureColumn& column : data.schema.features) {
    columns.push_back(lower_case(column.name));
  }
  const std::vector<NodeId> starts = starts_of(data.schema.features);
  std::vector<NodeId> features;
  for (const NodeId column : sorted_order(columns)) {
    for (NodeId place = starts[column]; place < starts[column + 1]; ++place) {
      features.push_back(place);
    }
  }
  feature_places_ = inverse_of(features);

  if (data.task == Task::classes || std::ssize(data.schema.labels) != data.classes) return;
  StringList labels;
  for (const std::string& name : data.schema.labels) labels.push_back(lower_case(name));
  label_places_ = inverse_of(sorted_order(labels));
}

void ColumnOrder::sort_labels(Dataset& data) const {
  if (!label_places_.empty()) data.labels = in_last_axis(data.labels, inverse_of(label_places_));
}

void ColumnOrder::sort_features(DatasetShare& share) const {
  if (feature_places_.empty()) return;
  share.features = features_of(share).take_columns(inverse_of(feature_places_));
}

Checkpoint ColumnOrder::unsorted(Checkpoint model) const {
  const Architecture& architecture = model.architecture;
  const char* stack = stacks_linear_maps(architecture.kind) ? "lins" : "convs";
  const std::string first = fmt::format("{}.0.", stack);
  const std::string last = fmt::format("{}.{}.", stack, architecture.layers() - 1);
  for (auto& [name, tensor] : model.weights) {
    if (!feature_places_.empty() && name.starts_with(first) && tensor.rank() == 2) {
      tensor = in_last_axis(tensor, feature_places_);
    }
    if (!label_places_.empty() && name.starts_with(last) && tensor.size() > 1) {
      tensor = tensor.rank() == 2 ? take_rows(tensor, Tensor::of(label_places_))
                                  : in_last_axis(tensor, label_places_);
    }
  }
  for (std::vector<float>* values : {&model.readout.means, &model.readout.scales}) {
    const std::vector<float> sorted = *values;
    for (std::size_t i = 0; i < sorted.size() && !label_places_.empty(); ++i) {
      (*values)[i] = sorted[label_places_[i]];
    }
  }
  return model;
}

}  // namespace vicinal
