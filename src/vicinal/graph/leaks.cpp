#include "vicinal/graph/leaks.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include <fmt/format.h>

#include "vicinal/graph/feature_columns.hpp"
#include "vicinal/graph/listed_edges.hpp"
#include "vicinal/graph/rows.hpp"

namespace vicinal {
namespace {

/// Fewer nodes would agree by chance.
constexpr Index least_witnesses = 16;

enum class Likeness : std::uint8_t { none, recoded, copy };

/// The rows at hand: all, or of features in parts the first few, which clear nearly every column.
Tensor first_rows(const Features& features) {
  if (!features.holders().are_several()) return features.dense();
  constexpr Index most_values = 1 << 22;
  const Index count = std::min(features.rows(), most_values / features.columns());
  return take_rows(features, Tensor::of(all_up_to(count))).dense();
}

/// A column's number for each node. That of a category is its place, or -1; that of a gap is NaN.
class ColumnValues {
 public:
  ColumnValues(const Features& features, ConstMatrix first_rows, Index start,
               const FeatureColumn& column)
      : features_(features), first_rows_(first_rows), start_(start), column_(column) {}

  float operator[](Index node) const {
    if (node < first_rows_.rows) return in_row(first_rows_.row(node));
    if (all_.empty()) all_ = map_rows(features_, [&](const float* row) { return in_row(row); });
    return all_[node];
  }

  std::string text_of(float value) const {
    const std::vector<std::string>& names = column_.categories;
    return names.empty() || value < 0 ? fmt::to_string(value)
                                      : names[static_cast<std::size_t>(value)];
  }

 private:
  float in_row(const float* row) const {
    const float* first = row + start_;
    if (column_.has_gaps && first[column_.values()] != 0) return NAN;
    if (column_.categories.empty()) return *first;
    const float* end = first + column_.categories.size();
    const float* hot = std::find(first, end, 1.0F);
    return hot == end ? -1 : static_cast<float>(hot - first);
  }

  const Features& features_;
  ConstMatrix first_rows_;
  Index start_;
  const FeatureColumn& column_;
  mutable std::vector<float> all_;
};

/// Each class has one value, and they do not all have the same.
Likeness likeness_to_classes(const ColumnValues& column, const Dataset& data,
                             const std::vector<NodeId>& labelled) {
  const auto* classes = data.labels.data<std::int32_t>();
  std::map<std::int32_t, float> value_of;
  std::map<float, Index> uses;
  for (const NodeId node : labelled) {
    const float value = column[node];
    if (value_of.try_emplace(classes[node], value).first->second != value) return Likeness::none;
    ++uses[value];
  }
  const auto is_common = [](const auto& use) { return use.second >= 4; };
  if (std::ranges::count_if(uses, is_common) < 2) return Likeness::none;
  const auto is_spelt_alike = [&](const auto& pair) {
    const auto& names = data.class_names;
    return column.text_of(pair.second) ==
           (names.empty() ? std::to_string(pair.first) : names[pair.first]);
  };
  return std::ranges::all_of(value_of, is_spelt_alike) ? Likeness::copy : Likeness::recoded;
}

/// One is the other in another unit.
Likeness likeness_to_values(const ColumnValues& column, ConstMatrix labels, Index label,
                            const std::vector<NodeId>& labelled) {
  // Welford's running moments. After a few hundred nodes, most columns are seen to differ.
  double count = 0;
  std::array<double, 2> means{};
  std::array<double, 3> moments{};
  bool is_equal = true;
  const auto fits = [&] { return moments[2] * moments[2] >= 0.99999 * moments[0] * moments[1]; };
  for (const NodeId node : labelled) {
    const std::array<double, 2> values{column[node], labels.row(node)[label]};
    const std::array steps{values[0] - means[0], values[1] - means[1]};
    ++count;
    means = {means[0] + steps[0] / count, means[1] + steps[1] / count};
    moments = {moments[0] + steps[0] * (values[0] - means[0]),
               moments[1] + steps[1] * (values[1] - means[1]),
               moments[2] + steps[0] * (values[1] - means[1])};
    is_equal = is_equal && values[0] == values[1];
    if (count >= 256 && !fits()) return Likeness::none;
  }
  if (moments[0] == 0 || moments[1] == 0 || !fits()) return Likeness::none;
  return is_equal ? Likeness::copy : Likeness::recoded;
}

Likeness likeness_to_labels(const ColumnValues& column, const Dataset& data,
                            const std::vector<NodeId>& labelled) {
  if (std::ssize(labelled) < least_witnesses) return Likeness::none;
  if (data.task == Task::classes) return likeness_to_classes(column, data, labelled);
  // Two rare flags may well be raised for the same few nodes.
  const auto is_raised = [&](NodeId node) { return column[node] != 0; };
  Likeness most = Likeness::none;
  for (Index label = 0; label < data.labels.columns(); ++label) {
    most = std::max(most, likeness_to_values(column, data.labels.matrix(), label, labelled));
  }
  return most != Likeness::none && std::ranges::count_if(labelled, is_raised) >= 4 ? most
                                                                                   : Likeness::none;
}

Likeness likeness_of(const FeatureColumn& column, const ColumnValues& values, const Dataset& data,
                     const std::vector<NodeId>& labelled) {
  if (column.values() > 1 && column.categories.empty()) return Likeness::none;
  if (!column.has_gaps) return likeness_to_labels(values, data, labelled);
  // A copy of the labels may have been made of the training rows alone.
  std::vector<NodeId> filled = labelled;
  std::erase_if(filled, [&](NodeId node) { return std::isnan(values[node]); });
  return likeness_to_labels(values, data, filled);
}

/// Whether it holds each number from 0 or from 1 once.
bool numbers_all_nodes(const ColumnValues& column, Index nodes) {
  std::vector<bool> seen;
  for (Index node = 0; node < nodes; ++node) {
    const float value = column[node];
    if (value != std::floor(value) || value < 0 || value > static_cast<float>(nodes)) return false;
    seen.resize(nodes + 1);
    if (seen[static_cast<Index>(value)]) return false;
    seen[static_cast<Index>(value)] = true;
  }
  return nodes >= least_witnesses && seen.front() != seen.back();
}

bool is_index_of_array(const ColumnValues& values, const FeatureColumn& column,
                       const Dataset& data) {
  if (!numbers_all_nodes(values, data.graph.nodes())) return false;
  for (Index node = 1; node < data.graph.nodes(); ++node) {
    if (values[node] > values[node - 1]) continue;
    fail_in(data.features_source,
            fmt::format("{} may hold the nodes' ids, but an array's rows must be in their order; "
                        "sort them, or add --ignore-columns {}",
                        column.describe(), column.place + 1));
  }
  return true;
}

/// A join of the two tables gives each node its graph's label.
void leave_out_graphs_labels(Dataset& data, const ReadObserver& observer) {
  Dataset nodes = data;
  nodes.level = Level::nodes;
  nodes.labels = take_rows(data.labels, Tensor::of(data.graph_of));
  leave_out_leaks(nodes, observer);
  std::tie(data.features, data.schema) = std::tie(nodes.features, nodes.schema);
}

}  // namespace

void leave_out_leaks(Dataset& data, const ReadObserver& observer) {
  if (!data.features || data.features->is_sparse() || !data.labels) return;
  if (data.level == Level::graphs) return leave_out_graphs_labels(data, observer);
  const Features& features = *data.features;
  const Tensor at_hand = first_rows(features);
  const bool is_table = data.schema.has_feature_table;
  std::vector<NodeId> labelled;
  for (NodeId node = 0; node < data.graph.nodes(); ++node) {
    if (is_labelled(data.labels, node)) labelled.push_back(node);
  }

  const std::vector<FeatureColumn> columns = feature_columns_of(data);
  const std::vector<NodeId> starts = starts_of(columns);
  std::vector<Index> kept;
  for (Index i = 0; i < std::ssize(columns); ++i) {
    const FeatureColumn& column = columns[i];
    const ColumnValues values(features, at_hand.matrix(), starts[i], column);
    const Likeness likeness = likeness_of(column, values, data, labelled);
    if (likeness == Likeness::recoded && is_table) {
      fail_in(
          data.features_source,
          fmt::format("{} follows from the labels, and may be a copy of them; add "
                      "--ignore-columns {}, or name it in --feature-columns",
                      column.describe(),
                      column.name.empty() ? std::to_string(column.place + 1) : column.describe()));
    }
    if (likeness == Likeness::copy || (!is_table && is_index_of_array(values, column, data))) {
      observer.note(
          data.features_source,
          fmt::format("{} {}, and is not taken for a feature", column.describe(),
                      likeness == Likeness::copy ? "is a copy of the labels" : "counts the rows"));
    } else {
      kept.push_back(i);
    }
  }
  if (kept.size() < columns.size()) keep_feature_columns(data, kept);
}

}  // namespace vicinal
